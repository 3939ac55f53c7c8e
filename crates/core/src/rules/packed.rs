//! Compresses a rule pack's text into container arguments, and back. Linux limits each argument to 128 KiB.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::PackError;

/// The compressed bytes in one argument. It is a multiple of three, so that only the last piece has base64 padding
/// and the pieces can be concatenated.
const PIECE_BYTES: usize = 72 * 1024;
/// The most text to decompress. A pack file has the same limit.
const MAX_TEXT_MIB: u64 = 16;
const MAX_TEXT_BYTES: u64 = MAX_TEXT_MIB * 1024 * 1024;

/// Gzips `text`, and returns it as base64 pieces that each fit into one argument.
pub fn compress_pack(text: &str) -> std::io::Result<Vec<String>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(text.as_bytes())?;
    let compressed = encoder.finish()?;
    Ok(compressed.chunks(PIECE_BYTES).map(|piece| BASE64_STANDARD.encode(piece)).collect())
}

/// The inverse of `compress_pack`.
pub fn decompress_pack(pieces: &[String]) -> Result<String, PackError> {
    let compressed = BASE64_STANDARD.decode(pieces.concat()).map_err(damaged)?;
    let mut text = String::new();
    // Read one byte more than the limit, to tell a text of exactly that size from a larger one.
    GzDecoder::new(&compressed[..]).take(MAX_TEXT_BYTES + 1).read_to_string(&mut text).map_err(damaged)?;
    if text.len() as u64 > MAX_TEXT_BYTES {
        return Err(PackError(format!("the compressed pack is larger than the limit of {MAX_TEXT_MIB} MiB")));
    }
    Ok(text)
}

fn damaged(error: impl std::fmt::Display) -> PackError {
    PackError(format!("the compressed pack is damaged: {error}"))
}
