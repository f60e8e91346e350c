//! A tree of files that is like a program's source. It comes from a fixed seed, so every run has
//! the same one.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::fixture::{self, KIB, MIB};
use crate::test_dir::TestDir;
use crate::{Result, ensure};

const SEED: u64 = 1;

const FILES_PER_FOLDER: usize = 10;

/// The share of files that are scripts, and so are executable.
const SCRIPT_SHARE: f64 = 0.02;

/// The name of the file by which the store keeps a folder.
const FOLDER_MARKER: &str = ".alcove-dir";

/// The longest wait for a copy that is made in the background.
const COPY_TIMEOUT: Duration = Duration::from_secs(600);

/// The files of a tree that has been written.
pub struct SourceTree {
    /// The content of each file, by its path in the tree.
    files: BTreeMap<String, Vec<u8>>,
    pub folder_count: usize,
}

impl SourceTree {
    /// Writes a tree of `file_count` files as `root`.
    pub fn create(dir: &TestDir, root: &str, file_count: usize) -> Result<Self> {
        let mut rng = Rng::with_seed(SEED);
        let text = fixture::text(MIB);

        // Each folder is put in any earlier one, which makes a tree about six levels deep.
        let mut folders = vec![String::new()];
        for index in 1..file_count / FILES_PER_FOLDER {
            let parent = &folders[rng.usize(..index)];
            folders.push(format!("{parent}module_{index}/"));
        }

        let mut files = BTreeMap::new();
        for index in 0..file_count {
            // No folder is empty, and the first ones are the fullest.
            let folder = match folders.get(index) {
                Some(folder) => folder,
                None => &folders[(rng.f64().powi(2) * folders.len() as f64) as usize],
            };
            let is_script = rng.f64() < SCRIPT_SHARE;
            let extension = if is_script { "sh" } else { "rs" };
            let path = format!("{folder}file_{index}.{extension}");

            let size = random_size(&mut rng);
            let content = &text[rng.usize(..text.len() - size)..][..size];
            let name = format!("{root}/{path}");
            dir.write_file(&name, content)?;
            if is_script {
                fs::set_permissions(dir.path(&name), Permissions::from_mode(0o755))?;
            }
            files.insert(path, content.to_vec());
        }
        Ok(Self {
            files,
            folder_count: folders.len(),
        })
    }

    /// Returns the sum of the files' sizes.
    pub fn size(&self) -> usize {
        self.files.values().map(Vec::len).sum()
    }

    /// Fails unless the folder `copy` holds exactly these files.
    pub fn check_copy(&self, dir: &TestDir, copy: &str) -> Result {
        let mut paths = dir.files_below(copy)?;
        paths.retain(|path| !path.ends_with(FOLDER_MARKER));
        ensure!(
            paths.iter().eq(self.files.keys()),
            "{copy} has the wrong files, {} for {}",
            paths.len(),
            self.files.len()
        );

        for (path, content) in &self.files {
            let found = fs::read(dir.path(copy).join(path))?;
            ensure!(found == *content, "{copy}/{path} has the wrong content");
        }
        Ok(())
    }

    /// Waits until the folder `copy` has each file at its full size.
    pub fn await_copy(&self, dir: &TestDir, copy: &str) -> Result {
        let deadline = Instant::now() + COPY_TIMEOUT;
        for (path, content) in &self.files {
            let path = dir.path(copy).join(path);
            while !fs::metadata(&path).is_ok_and(|it| it.len() == content.len() as u64) {
                ensure!(Instant::now() < deadline, "{} never came", path.display());
                thread::sleep(Duration::from_millis(5));
            }
        }
        Ok(())
    }

    /// Returns when the inode of each file in `copy` last changed, which no writer can set.
    pub fn change_times(&self, dir: &TestDir, copy: &str) -> Result<Vec<(i64, i64)>> {
        let mut times = Vec::new();
        for path in self.files.keys() {
            let metadata = fs::metadata(dir.path(copy).join(path))?;
            times.push((metadata.ctime(), metadata.ctime_nsec()));
        }
        Ok(times)
    }
}

/// Returns the size of a source file: 4 KiB at the median, and from 64 bytes to 256 KiB.
fn random_size(rng: &mut Rng) -> usize {
    let doublings: f64 = (0..3).map(|_| 4.0 * rng.f64() - 2.0).sum();
    ((4 * KIB) as f64 * doublings.exp2()) as usize
}
