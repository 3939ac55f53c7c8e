//! Encodes a pack as container arguments. Linux limits each argument to 128 KiB.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::PackError;

/// A multiple of three, so that the pieces join into one base64 text.
const PIECE_BYTES: usize = 72 << 10;
/// As for a pack in a file.
const MAX_TEXT_MIB: u64 = 16;

/// The text, compressed, in pieces of base64.
pub fn compress_pack(text: &str) -> std::io::Result<Vec<String>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(text.as_bytes())?;
    Ok(encoder.finish()?.chunks(PIECE_BYTES).map(|piece| BASE64_STANDARD.encode(piece)).collect())
}

pub fn unpack(pieces: &[String]) -> Result<String, PackError> {
    let damaged =
        |error: &dyn std::fmt::Display| PackError(format!("the compressed pack is damaged: {error}"));
    let bytes = BASE64_STANDARD.decode(pieces.concat()).map_err(|error| damaged(&error))?;
    let mut text = String::new();
    GzDecoder::new(&bytes[..])
        .take(MAX_TEXT_MIB << 20)
        .read_to_string(&mut text)
        .map_err(|error| damaged(&error))?;
    Ok(text)
}
