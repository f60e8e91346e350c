//! Finds a Python guest's uncaught exception in what it wrote to stderr.
//!
//! The runtime of componentize-py prints the traceback and then panics, so the panic names only a
//! line of that runtime.

/// What that runtime panics with.
const PANIC: &str = "Python function threw an unexpected exception";

/// One call in a traceback.
struct Frame<'a> {
    path: &'a str,
    line: &'a str,
}

impl<'a> Frame<'a> {
    /// Parses a line such as `  File "/0/app.py", line 54, in read`.
    fn parse(text: &'a str) -> Option<Self> {
        let (path, rest) = text.strip_prefix("  File \"")?.split_once("\", line ")?;
        let line = rest.split(',').next()?;
        Some(Self { path, line })
    }

    /// Returns its path in the author's folder, unless it is in the standard library or in the
    /// bindings. The author's folders are mounted as `/0`, `/1` and so on.
    fn own_path(&self) -> Option<&'a str> {
        let (folder, path) = self.path.strip_prefix('/')?.split_once('/')?;
        folder.parse::<u32>().is_ok().then_some(path)
    }
}

/// Returns the exception and the author's line that led to it, in words that can follow "the
/// provider".
pub(super) fn exception(stderr: &str) -> Option<String> {
    let (before_panic, _) = stderr.rsplit_once(PANIC)?;
    let (output, _) = before_panic.rsplit_once("\nthread '")?;
    // Of a chain of exceptions, the last is the one that was not caught.
    let traceback = output.rsplit("Traceback (most recent call last):").next()?;

    let mut frames = Vec::new();
    let mut message = Vec::new();
    for line in traceback.lines().filter(|line| !line.is_empty()) {
        if let Some(frame) = Frame::parse(line) {
            frames.push(frame);
            message.clear();
        } else if !line.starts_with(' ') {
            message.push(line);
        }
    }

    let own_frame = frames.iter().rfind(|frame| frame.own_path().is_some());
    let frame = own_frame.or(frames.last())?;
    let path = frame.own_path().unwrap_or(frame.path);
    let message = message.join(" ");
    Some(format!("raised at {path}:{}: {message}", frame.line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_exception_is_given_with_the_authors_own_line() {
        let stderr = r#"Traceback (most recent call last):
  File "/0/app.py", line 7, in read
KeyError: 'first'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/0/app.py", line 9, in read
  File "/0/store/rows.py", line 21, in load
    return json.loads(text)
  File "/python/json/decoder.py", line 363, in raw_decode
json.decoder.JSONDecodeError: Expecting value

thread '<unnamed>' (1) panicked at runtime/src/lib.rs:1293:29:
Python function threw an unexpected exception
"#;

        assert_eq!(
            exception(stderr).unwrap(),
            "raised at store/rows.py:21: json.decoder.JSONDecodeError: Expecting value"
        );
    }

    #[test]
    fn any_other_panic_is_no_exception() {
        let stderr = "  File \"/0/app.py\", line 7\n\nthread 'main' panicked at src/lib.rs:1:1:";

        assert_eq!(exception(stderr), None);
    }
}
