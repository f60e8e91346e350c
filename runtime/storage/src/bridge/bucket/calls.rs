//! The store's calls, as a bucket takes them.

use async_trait::async_trait;
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, IF_MATCH};
use hyper::{Request, StatusCode};
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpRequestBody, HttpService};
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{
    Error as CloudError, GetOptions, GetResult, ObjectMeta, PutMode, UpdateVersion,
};

use super::{Bucket, Cloud};
use crate::bridge::objects::{Found, Object, Objects, Stored, check_key, check_size};
use alcove_core::resource::{Condition, Error, Result, Uri};

const AZURE_VERSION: &str = "2023-11-03";
const PAGE: usize = 1000;

fn failure(error: impl std::error::Error) -> Error {
    Error::caused_by(&error).context("the bucket of Homes failed")
}

fn changed() -> Error {
    Error::conflict("it has changed since that version")
}

/// Azure quotes a tag in a header and not in a listing.
fn quoted(version: &str) -> Result<String> {
    version
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && !b"\",".contains(&byte))
        .then(|| format!("\"{version}\""))
        .ok_or_else(changed)
}

impl Bucket {
    /// `Path::from` would escape characters, and other programs would see another name.
    fn path(&self, key: &str) -> Result<Path> {
        check_key(key)?;
        if key.contains('\\') && matches!(self.cloud, Cloud::Azure(_)) {
            return Err(Error::invalid(
                "a name cannot hold a backslash, which Azure takes for a slash",
            ));
        }
        Path::parse(key).map_err(Error::invalid)
    }

    fn version(&self, e_tag: Option<String>, generation: Option<String>) -> Option<String> {
        if matches!(self.cloud, Cloud::Gcs(_)) {
            generation
        } else {
            e_tag.map(|tag| tag.trim_matches('"').to_owned())
        }
    }

    fn stored(&self, object: ObjectMeta) -> Stored {
        let modified_ns = object
            .last_modified
            .timestamp_nanos_opt()
            .and_then(|nanos| nanos.try_into().ok());
        Stored {
            key: object.location.into(),
            size: object.size,
            version: self.version(object.e_tag, object.version),
            modified_ns,
        }
    }

    async fn fetch(&self, key: &str, head: bool) -> Result<Option<GetResult>> {
        match self
            .backend
            .get_opts(
                &self.path(key)?,
                GetOptions {
                    head,
                    ..GetOptions::default()
                },
            )
            .await
        {
            Err(CloudError::NotFound { .. }) => Ok(None),
            fetched => fetched.map(Some).map_err(failure),
        }
    }

    /// False if nothing is there, and a conflict if another version is.
    async fn check_first(&self, key: &str, version: &str) -> Result<bool> {
        let found = self.head(key).await?;
        found.map_or(Ok(false), |found| {
            if found.version.as_deref() == Some(version) {
                Ok(true)
            } else {
                Err(changed())
            }
        })
    }

    /// Refuses a name that the bucket cannot take, and a version that the bucket might not check.
    async fn check_before_put(&self, key: &str, condition: &Condition) -> Result<()> {
        self.path(key)?;
        if self.has_gaps().await?
            && let Condition::Matches(version) = condition
            && !self.check_first(key, version).await?
        {
            return Err(changed());
        }
        Ok(())
    }

    async fn send(&self, key: &str, data: Bytes, condition: Condition) -> Result<Result<String>> {
        let mode = match &condition {
            Condition::Any => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Matches(version) => match quoted(version) {
                // To GCS, generation 0 means "absent".
                Ok(tag) if version != "0" => PutMode::Update(UpdateVersion {
                    e_tag: Some(tag),
                    version: Some(version.clone()),
                }),
                _ => return Ok(Err(changed())),
            },
        };
        match self
            .backend
            .put_opts(&self.path(key)?, data.into(), mode.into())
            .await
        {
            Ok(put) => self
                .version(put.e_tag, put.version)
                .map(Ok)
                .ok_or_else(|| Error::failed("the bucket gave no version")),
            Err(CloudError::AlreadyExists { .. } | CloudError::Precondition { .. })
                if condition == Condition::Absent =>
            {
                Ok(Err(Error::exists("it already exists")))
            }
            Err(CloudError::AlreadyExists { .. } | CloudError::Precondition { .. }) => {
                Ok(Err(changed()))
            }
            Err(
                refusal
                @ (CloudError::PermissionDenied { .. } | CloudError::Unauthenticated { .. }),
            ) => Ok(Err(failure(refusal))),
            Err(unknown) => Err(failure(unknown)),
        }
    }

    /// The outer error of `send` is an unknown outcome, for which no room is given back.
    pub(super) async fn put_within_headroom(
        &self,
        key: &str,
        data: Bytes,
        condition: Condition,
    ) -> Result<String> {
        let (Cloud::Azure(held) | Cloud::Gcs(held)) = &self.cloud else {
            return self.send(key, data, condition).await?;
        };
        held.token().await?;
        let reserved = held.reserve(data.len() as u64)?;
        self.send(key, data, condition)
            .await?
            .inspect_err(|_| held.refund(&reserved))
    }

    /// `object_store` has no conditional delete.
    pub(super) async fn send_delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let mut request = Request::delete(format!(
            "{}/{}",
            self.url,
            Uri::encode_path(self.path(key)?.as_ref().as_bytes())
        ));
        if let Some(version) = version {
            request = match (&self.cloud, quoted(version)?) {
                (Cloud::Gcs(_), _) => request.header("x-goog-if-generation-match", version),
                (_, tag) => request.header(IF_MATCH, tag),
            };
        }
        if let Cloud::Azure(held) | Cloud::Gcs(held) = &self.cloud {
            request = request.header(AUTHORIZATION, format!("Bearer {}", held.token().await?));
        }
        if let Cloud::Azure(_) = &self.cloud {
            let date = jiff::Timestamp::now()
                .strftime("%a, %d %b %Y %H:%M:%S GMT")
                .to_string();
            request = request
                .header("x-ms-version", AZURE_VERSION)
                .header("x-ms-date", date);
        }
        let mut request = request.body(HttpRequestBody::empty()).map_err(failure)?;
        if let Cloud::S3 { keys, region } = &self.cloud {
            AwsAuthorizer::new(keys, "s3", region)
                .try_authorize(&mut request, None)
                .map_err(failure)?;
        }
        match self
            .transport
            .call(request)
            .await
            .map_err(failure)?
            .status()
        {
            status if status.is_success() || status == StatusCode::NOT_FOUND => Ok(()),
            // Some servers say this of an object that is not there.
            StatusCode::PRECONDITION_FAILED => {
                self.head(key).await?.map_or(Ok(()), |_| Err(changed()))
            }
            status => Err(Error::failed(format!(
                "the bucket of Homes answered a delete with {status}"
            ))),
        }
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn get(&self, key: &str, largest: u64) -> Result<Option<Object>> {
        let Some(fetched) = self.fetch(key, false).await? else {
            return Ok(None);
        };
        check_size(fetched.meta.size, largest)?;
        let version = self
            .stored(fetched.meta.clone())
            .version
            .ok_or_else(|| Error::failed("the bucket gave no version"))?;
        Ok(Some(Object {
            data: fetched.bytes().await.map_err(failure)?.into(),
            version,
        }))
    }

    async fn head(&self, key: &str) -> Result<Option<Stored>> {
        Ok(self
            .fetch(key, true)
            .await?
            .map(|fetched| self.stored(fetched.meta)))
    }

    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.check_before_put(key, &condition).await?;
        self.put_within_headroom(key, data, condition).await
    }

    async fn put_record(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.check_before_put(key, &condition).await?;
        self.send(key, data, condition).await?
    }

    /// It does not wait for the probe, which a full bucket cannot pass.
    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        if let Some(version) = version
            && self.has_gaps.get() != Some(&false)
            && !self.check_first(key, version).await?
        {
            return Ok(());
        }
        self.send_delete(key, version).await
    }

    async fn list(&self, folder: &str, recursive: bool, enough: usize) -> Result<Found> {
        self.path(folder)?;
        let (prefix, mut found, mut page_token) = (format!("{folder}/"), Found::default(), None);
        loop {
            let delimiter = (!recursive).then_some("/".into());
            let options = PaginatedListOptions {
                delimiter,
                max_keys: Some(enough.min(PAGE)),
                page_token,
                ..Default::default()
            };
            let page = self
                .backend
                .list_paginated((!folder.is_empty()).then_some(&prefix), options)
                .await
                .map_err(failure)?;
            found.objects.extend(
                page.result
                    .objects
                    .into_iter()
                    .map(|object| self.stored(object)),
            );
            found
                .folders
                .extend(page.result.common_prefixes.into_iter().map(String::from));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() || found.len() >= enough {
                return Ok(found);
            }
        }
    }

    fn deletes_atomically(&self) -> bool {
        self.has_gaps.get() == Some(&false)
    }

    async fn probe(&self) -> Result<()> {
        self.probe_at_start().await
    }
}
