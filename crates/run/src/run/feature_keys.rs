//! The cache keys of a split's frames. A key is a hash of JPEGs, so remembering it spares each epoch from reading them.

use std::sync::OnceLock;

use anyhow::Result;
use hvo_core::workspace::digest::Digest;
use hvo_media::Jpegs;

use crate::features::{FeatureCache, StepFrames};

/// For each procedure that has been read, the key of each step that has media.
pub struct FeatureKeys(Vec<OnceLock<Vec<Option<Digest>>>>);

impl FeatureKeys {
    pub fn new(procedures: usize) -> Self {
        Self(vec![OnceLock::new(); procedures])
    }

    /// Hashes each step's JPEGs and remembers the keys. A step without media gives `None`.
    pub fn record(&self, procedure: usize, steps: Vec<Jpegs>) -> Vec<Option<StepFrames>> {
        let frames: Vec<_> =
            steps.into_iter().map(|jpegs| (!jpegs.is_empty()).then(|| StepFrames::from(jpegs))).collect();
        self.0[procedure].get_or_init(|| frames.iter().map(|step| Some(step.as_ref()?.key)).collect());
        frames
    }

    /// The features of the steps at these distinct positions, which are empty for a step without media. The JPEGs are
    /// read only if the keys are unknown, or the cache has lost an entry.
    pub fn features(
        &self,
        features: &FeatureCache,
        procedure: usize,
        positions: &[usize],
        read_jpegs: impl FnOnce() -> Result<Vec<Jpegs>>,
    ) -> Result<Vec<Vec<f32>>> {
        if let Some(cached) = self.cached(features, procedure, positions) {
            return Ok(cached);
        }
        let mut all = self.record(procedure, read_jpegs()?);
        let has_media: Vec<bool> = positions.iter().map(|&position| all[position].is_some()).collect();
        let wanted: Vec<StepFrames> = positions.iter().filter_map(|&position| all[position].take()).collect();
        let mut found = features.of(&wanted)?.into_iter();
        Ok(has_media.into_iter().map(|has| has.then(|| found.next()).flatten().unwrap_or_default()).collect())
    }

    fn cached(&self, features: &FeatureCache, procedure: usize, positions: &[usize]) -> Option<Vec<Vec<f32>>> {
        let keys = self.0[procedure].get()?;
        positions.iter().map(|&position| keys[position].map_or(Some(Vec::new()), |key| features.cached(key))).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use hvo_core::settings::Readout;
    use hvo_model::compute::Compute;
    use hvo_model::encoders::miniature;

    use super::*;

    fn jpeg(shade: u8) -> Vec<u8> {
        let mut bytes = Vec::new();
        let rgb = image::RgbImage::from_pixel(8, 8, [shade; 3].into());
        rgb.write_with_encoder(image::codecs::jpeg::JpegEncoder::new(&mut bytes)).unwrap();
        bytes
    }

    #[test]
    fn jpegs_are_read_once_and_again_only_when_the_cache_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        let [encoder, cache] = ["encoder", "cache"].map(|name| folder.path().join(name));
        miniature::write_resnet(&encoder).unwrap();
        let features = FeatureCache::open(&encoder, Readout::Embedding, Compute::CPU, &cache).unwrap();
        let keys = FeatureKeys::new(1);
        let reads = Cell::new(0);
        let load = |positions: &[usize]| {
            let read_jpegs = || {
                reads.set(reads.get() + 1);
                Ok(vec![vec![jpeg(0)], Vec::new(), vec![jpeg(255)]])
            };
            keys.features(&features, 0, positions, read_jpegs).unwrap()
        };

        let first = load(&[0, 1, 2]);
        assert!(first[1].is_empty() && !first[0].is_empty() && first[0] != first[2]);
        assert_eq!(load(&[0, 1, 2]), first);
        let pair = [first[2].clone(), first[0].clone()];
        assert_eq!(load(&[2, 0]), pair);
        assert_eq!(reads.get(), 1);

        std::fs::remove_dir_all(&cache).unwrap();
        assert_eq!(load(&[2, 0]), pair);
        assert_eq!(reads.get(), 2);
    }
}
