//! Writes to the state folder and the cache.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// After a crash the file is either as it was, or whole. Hidden drafts are not taken for modules.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let draft = folder.join(format!(".{name}.{}", std::process::id()));
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&draft))
}

/// The name under which a module with this digest is stored.
pub fn file_name(digest: &str) -> String {
    format!(
        "{}.wasm",
        digest
            .chars()
            .skip("sha256:".len())
            .filter(char::is_ascii_hexdigit)
            .collect::<String>()
    )
}
