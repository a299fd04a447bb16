//! Text that Windows tools and spreadsheets saved.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};

use encoding_rs::{Decoder, Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

const CHUNK: usize = 32 << 10;

/// The encoding of text that has a byte-order mark, or that is UTF-16 without one: there, every
/// other byte of mostly ASCII text is zero.
pub fn detect(head: &[u8]) -> Option<&'static Encoding> {
    let head = &head[..head.len().min(1024)];
    let mostly = |zero: usize| {
        let pairs = head.chunks_exact(2).filter(|pair| pair[zero] == 0 && pair[1 - zero] != 0);
        pairs.count() * 4 > head.len()
    };
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
    marked.or_else(|| mostly(1).then_some(UTF_16LE)).or_else(|| mostly(0).then_some(UTF_16BE))
}

/// UTF-8 where the bytes are that, and otherwise the 8-bit encoding that Windows uses.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::from)
}

/// A stream as UTF-8 with no byte-order mark.
pub struct Transcoded<R> {
    inner: R,
    decoder: Decoder,
    ready: Cursor<Vec<u8>>,
}

impl<R> Transcoded<R> {
    pub fn new(inner: R, encoding: &'static Encoding) -> Self {
        Self { inner, decoder: encoding.new_decoder_with_bom_removal(), ready: Cursor::default() }
    }
}

impl<R: Read> Read for Transcoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64 {
            let mut chunk = [0; CHUNK];
            let count = self.inner.read(&mut chunk)?;
            if count == 0 {
                return Ok(0);
            }
            let room = self.decoder.max_utf8_buffer_length(count).unwrap_or(4 * CHUNK);
            let mut decoded = String::with_capacity(room);
            // With that much room, the decoder takes the whole chunk.
            let _ = self.decoder.decode_to_string(&chunk[..count], &mut decoded, false);
            self.ready = Cursor::new(decoded.into_bytes());
        }
        self.ready.read(buffer)
    }
}
