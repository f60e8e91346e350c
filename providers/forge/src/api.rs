//! The service's REST API. Gitea has copied GitHub's, and the two differ only where this says so.

use std::time::Duration;

use alcove_guest::http::{Request, Response};
use alcove_guest::{Error, Result, config_as};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The most pages that are gathered for one answer.
const MAX_PAGES: usize = 200;

/// How long GitHub asks a client to wait after a limit whose end it does not tell.
const SECONDARY_LIMIT_WAIT: Duration = Duration::from_secs(60);

/// The number of items that a page is asked for. Gitea gives 50 by default, whatever it is asked.
pub const PAGE_ITEMS: usize = 100;

#[derive(Deserialize)]
struct Config {
    url: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    /// Forgejo has the same API.
    Gitea,
    GitHub,
}

pub struct Api {
    pub service: Service,
    base: String,
}

#[derive(Deserialize)]
pub struct User {
    pub login: String,
}

#[derive(Deserialize)]
pub struct Repository {
    /// It is written `<owner>/<name>`.
    pub full_name: String,
}

/// One page of a listing.
pub struct Items<T> {
    pub items: T,
    pub has_more: bool,
}

/// The body of a refusal.
#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl Api {
    pub fn load() -> Result<Self> {
        let config: Config = config_as()?;
        let url = config.url.trim_end_matches('/');
        if url == "https://github.com" {
            return Err(Error::other(
                "the plugin's config.url must be https://api.github.com for GitHub",
            ));
        }

        // GitHub Enterprise Server has its API under this path.
        if url == "https://api.github.com" || url.ends_with("/api/v3") {
            return Ok(Self {
                service: Service::GitHub,
                base: url.to_owned(),
            });
        }
        Ok(Self {
            service: Service::Gitea,
            base: format!("{}/api/v1", url.trim_end_matches("/api/v1")),
        })
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let request = Request::new(method, &self.base).path(path);
        match self.service {
            Service::Gitea => request.header("accept", "application/json"),
            Service::GitHub => request
                .header("accept", "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28"),
        }
    }

    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    /// Sends a request, and fails unless the service answers with a success.
    pub fn ask(&self, request: Request) -> Result<Response> {
        let response = request.fetch()?;
        if response.status == 301 {
            return Err(Error::not_found(
                "the repository has moved: use its new name",
            ));
        }
        let message = |response: &Response| Some(response.json::<Refusal>().ok()?.message);
        // GitHub need not send any header with a secondary limit.
        let is_limited = response.status == 403
            && message(&response).is_some_and(|text| text.contains("rate limit"));

        response.error_for_status_with(message).map_err(|error| {
            if is_limited && error.retry_after().is_none() {
                return Error::try_later(error, Some(SECONDARY_LIMIT_WAIT));
            }
            error
        })
    }

    pub fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.ask(request)?.json()
    }

    /// Returns page `number` of a listing, counted from 1, with at most `size` items.
    ///
    /// The URL in `Link` is not followed. Gitea makes it from its own idea of its address.
    pub fn page<T: DeserializeOwned>(
        &self,
        request: &Request,
        number: usize,
        size: usize,
    ) -> Result<Items<T>> {
        let response = self.ask(self.paged(request, number, size))?;
        Ok(Items {
            items: response.json()?,
            has_more: response.link("next").is_some(),
        })
    }

    /// Returns the items of every page.
    pub fn all<T: DeserializeOwned>(&self, request: &Request) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for number in 1..=MAX_PAGES {
            let response = self.ask(self.paged(request, number, PAGE_ITEMS))?;
            let items: Vec<T> = response.json()?;
            let is_empty = items.is_empty();
            all.extend(items);

            // Some of Gitea's listings have a total and no link.
            let total = response.header("x-total-count");
            let total = total.and_then(|total| total.parse().ok()).unwrap_or(0);
            if is_empty || (response.link("next").is_none() && all.len() >= total) {
                return Ok(all);
            }
        }
        Err(Error::invalid(format!(
            "a listing of the service has more than {MAX_PAGES} pages"
        )))
    }

    fn paged(&self, request: &Request, number: usize, size: usize) -> Request {
        let size_name = match self.service {
            Service::Gitea => "limit",
            Service::GitHub => "per_page",
        };
        request.clone().query(size_name, size).query("page", number)
    }
}
