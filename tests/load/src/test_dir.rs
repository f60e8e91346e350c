//! Temporary directories for daemons to run in, each with a config and the files of a workload.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::daemon::Daemon;
use crate::{Result, ensure};

/// The compiled daemon and test guests that are under test.
pub struct Build {
    /// Cargo's target directory.
    pub target_dir: PathBuf,
    /// The folder in `target_dir` that holds the daemon, such as `release`.
    pub profile: String,
}

/// A workload's size for each kind of build. A debug build gets a smaller one, because it is about
/// ten times as slow.
pub struct Sizes {
    pub release: usize,
    pub debug: usize,
}

impl Build {
    /// Returns the size for this build.
    pub fn pick(&self, sizes: Sizes) -> usize {
        if self.profile == "debug" {
            sizes.debug
        } else {
            sizes.release
        }
    }

    /// Returns the absolute path of a program, such as `alcovectl`.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let program = self.target_dir.join(&self.profile).join(name);
        ensure!(
            program.exists(),
            "there is no {}: build it first",
            program.display()
        );
        Ok(program.canonicalize()?)
    }

    /// Returns the component of one of the test guests.
    pub fn component(&self, name: &str) -> Result<Vec<u8>> {
        let folder = self.target_dir.join("guests/wasm32-wasip2/guest");
        let path = folder.join(name).with_extension("wasm");
        let read = fs::read(&path);
        Ok(read.map_err(|error| format!("{}: {error}; run `make guests`", path.display()))?)
    }

    /// Returns the component of `rogue`, the test guest that misbehaves on request.
    ///
    /// Each `variant` has a different digest, so the daemon compiles it as a separate plugin.
    pub fn rogue_component(&self, variant: u8) -> Result<Vec<u8>> {
        let mut component = self.component("rogue")?;

        // These are the section's id and size, the length of its name, the name and the payload.
        let custom_section = [0, 3, 1, b'e', variant];
        component.extend(custom_section);
        Ok(component)
    }

    /// Creates a directory whose `alcove.toml` holds `config`.
    pub fn test_dir(&self, config: &str) -> Result<TestDir> {
        let dir = TestDir {
            program: self.program("alcove")?,
            root: TempDir::with_prefix("alcove-load-")?,
        };
        dir.write_file("alcove.toml", config.as_bytes())?;
        Ok(dir)
    }

    /// Creates a directory with `count` variants of the rogue guest, which serve the schemes
    /// `rogue0`, `rogue1` and so on. `settings` is added to each plugin's entry in the config.
    pub fn test_dir_with_rogues(&self, count: u8, settings: &str) -> Result<TestDir> {
        let mut config = String::new();
        for index in 0..count {
            config += &format!(
                "[[plugins]]\nsource = 'rogue{index}.wasm'\nscheme = 'rogue{index}'\n{settings}\n"
            );
        }

        let dir = self.test_dir(&config)?;
        for index in 0..count {
            dir.write_file(&format!("rogue{index}.wasm"), &self.rogue_component(index)?)?;
        }
        Ok(dir)
    }
}

/// A daemon's working directory, which is deleted on drop. Its methods take relative paths.
pub struct TestDir {
    /// The daemon's executable.
    program: PathBuf,
    root: TempDir,
}

impl TestDir {
    /// Returns the absolute path of `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Returns the `file:` URI of `name`.
    pub fn uri(&self, name: &str) -> String {
        format!("file://{}", self.path(name).display())
    }

    /// Writes a file, creating the folders above it, and returns its URI.
    pub fn write_file(&self, name: &str, content: &[u8]) -> Result<String> {
        let path = self.path(name);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent)?;
        }
        fs::write(path, content)?;
        Ok(self.uri(name))
    }

    /// Creates `folder` with `count` empty files in it, and returns their names, sorted.
    pub fn create_files(&self, folder: &str, count: usize) -> Result<Vec<String>> {
        let folder = self.path(folder);
        fs::create_dir_all(&folder)?;

        let mut names = Vec::new();
        for index in 0..count {
            let name = format!("entry-{index:06}.txt");
            File::create(folder.join(&name))?;
            names.push(name);
        }
        Ok(names)
    }

    /// Returns the paths of all files below `folder`, relative to it and sorted.
    pub fn files_below(&self, folder: &str) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(self.path(folder))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type()?.is_dir() {
                let inner_paths = self.files_below(&format!("{folder}/{name}"))?;
                paths.extend(inner_paths.iter().map(|path| format!("{name}/{path}")));
            } else {
                paths.push(name);
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// Returns the absolute paths of all files below `folder`.
    pub fn paths_below(&self, folder: &str) -> Result<Vec<PathBuf>> {
        let files = self.files_below(folder)?.into_iter();
        Ok(files.map(|file| self.path(folder).join(file)).collect())
    }

    /// Starts a daemon in this directory, and waits until it listens.
    pub fn start_daemon(&self) -> Result<Daemon> {
        Daemon::spawn(Command::new(&self.program), self.root.path())
    }

    /// Starts a daemon with a tmpfs of `size`, such as `4m`, mounted at `folder`. The mount is in a
    /// namespace of its own, so only the daemon sees it.
    pub fn start_daemon_with_tmpfs(&self, folder: &str, size: &str) -> Result<Daemon> {
        fs::create_dir_all(self.path(folder))?;

        let script = format!(r#"mount -t tmpfs -o size={size} tmpfs {folder} && exec "$0" "$@""#);
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-c", &script])
            .arg(&self.program);
        Daemon::spawn(command, self.root.path())
    }
}
