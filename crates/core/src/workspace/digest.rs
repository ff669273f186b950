//! The hashes by which content is named. Whatever is stored or published has SHA-256, which other tools can check.
//! Large inputs to caches have BLAKE3, which is several times as fast.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use aws_lc_rs::digest::{self, Context, SHA256};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] [u8; 32]);

impl Digest {
    pub const LOWEST: Self = Self([0; 32]);

    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        digest::digest(&SHA256, bytes.as_ref()).into()
    }

    /// The hash of `value`'s compact JSON. Fields are hashed by name and in order, so renaming one changes it.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).expect("hashed values have string keys"))
    }

    /// Hashes `more` in, unless it is `None`, so that a new optional field leaves old hashes unchanged.
    pub fn and_any(self, more: &Option<impl Serialize>) -> Self {
        more.as_ref().map_or(self, |more| Self::of_json(&(self, more)))
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        Self::of_reader(File::open(path)?)
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<Self> {
        let mut hashing = Hashing::new(io::sink());
        io::copy(&mut BufReader::with_capacity(1 << 18, reader), &mut hashing)?;
        Ok(hashing.finish().1)
    }

    pub fn blake3(bytes: impl AsRef<[u8]>) -> Self {
        Self(blake3::hash(bytes.as_ref()).into())
    }

    pub fn blake3_of_file(path: &Path) -> io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().into()))
    }

    /// The first 16 hexadecimal digits.
    pub fn short(self) -> String {
        hex::encode(&self.0[..8])
    }

    /// The first 24 hexadecimal digits: enough that the samples of a dataset never share one.
    pub fn key(self) -> String {
        hex::encode(&self.0[..12])
    }

    /// The first 64 bits.
    pub fn prefix(self) -> u64 {
        self.0[..8].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    /// `folder/ab/abcd…`: a level of subfolders keeps each one small.
    pub fn path_in(self, folder: &Path) -> PathBuf {
        let name = self.to_string();
        folder.join(&name[..2]).join(name)
    }
}

impl From<digest::Digest> for Digest {
    fn from(hash: digest::Digest) -> Self {
        Self(hash.as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// A writer that hashes and counts what passes through it.
pub struct Hashing<W> {
    inner: W,
    hasher: Context,
    bytes: u64,
}

impl<W> Hashing<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: Context::new(&SHA256), bytes: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn finish(self) -> (W, Digest) {
        (self.inner, self.hasher.finish().into())
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
