//! Reading a text file of bounded size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// UTF-8, or UTF-16 with a byte order mark.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String, String> {
    let name = path.display();
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > max_bytes {
        return Err(format!("{name} is over the limit of {} MB", max_bytes / 1_000_000));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(format!("{name} is not UTF-8 text; if it is the right file, save it as UTF-8"));
    }
    Ok(text.into_owned())
}
