//! The actions that an upload performs. A draft keeps no content, and ignores its condition.

use std::cell::{Cell, RefCell};

use crate::alcove::provider::file_streams;
use crate::alcove::provider::streams::{Attributes, Details, Sink, Upload};
use crate::alcove::provider::types::{Caller, Condition, Error, Uri};
use crate::exports::alcove::provider::stream_writer::{self, Target};
use crate::exports::alcove::provider::writer;
use crate::{CALLERS_HOME, Rogue, argument, reads, record};

thread_local! {
    static KEPT: RefCell<Option<Sink>> = const { RefCell::new(None) };
    static HAS_COMMITTED: Cell<bool> = const { Cell::new(false) };
}

impl stream_writer::Guest for Rogue {
    fn begin_upload(_: &Caller, uri: Uri, upload: Upload) -> Result<Target, Error> {
        record("begin");
        let path = argument(&uri);

        Ok(match uri.authority.as_str() {
            "home" => Target::Sink(file_streams::create(CALLERS_HOME, path, &upload)?),
            "careless" => Target::Sink(open_unconditional_sink(path)?),
            "keep" => {
                KEPT.set(Some(open_unconditional_sink(path)?));
                Target::Draft("keep".to_owned())
            }
            "kept" => Target::Sink(KEPT.take().unwrap()),
            "long-id" => Target::Draft("x".repeat(2000)),
            _ => Target::Draft(uri.authority),
        })
    }

    fn write_chunk(_: &Caller, draft: String, offset: u64, data: Vec<u8>) -> Result<(), Error> {
        record(&format!("chunk {offset} {}", data.len()));
        assert!(draft != "trap" || offset == 0, "the second chunk");
        refuse_if(draft == "refuse-chunk")
    }

    fn commit_upload(
        _: &Caller,
        draft: String,
        _: Uri,
        _: Upload,
    ) -> Result<Option<String>, Error> {
        record("commit");
        refuse_if(draft == "refuse-commit")?;
        HAS_COMMITTED.set(true);
        Ok(committed()?.etag)
    }

    fn abort_upload(_: &Caller, _: String) {
        record("abort");
    }
}

impl writer::Guest for Rogue {
    fn write(
        _: &Caller,
        _: Uri,
        data: Vec<u8>,
        _: Option<String>,
        _: Condition,
    ) -> Result<(), Error> {
        record(&format!("write {}", data.len()));
        Ok(())
    }
}

/// Opens a sink that has no condition, and claims that the content is empty.
pub fn open_unconditional_sink(path: &str) -> Result<Sink, Error> {
    let upload = Upload {
        size: Some(0),
        content_type: None,
        condition: Condition::Any,
        attributes: Attributes {
            modified_ms: None,
            executable: None,
        },
    };
    file_streams::create(CALLERS_HOME, path, &upload)
}

/// Returns the details of `rogue://draft`, which is there once any draft has been committed.
pub fn committed() -> Result<Details, Error> {
    if !HAS_COMMITTED.get() {
        return Err(Error::NotFound("nothing was committed".to_owned()));
    }
    Ok(reads::details(None))
}

fn refuse_if(is_refused: bool) -> Result<(), Error> {
    if is_refused {
        return Err(Error::Denied("as was asked".to_owned()));
    }
    Ok(())
}
