//! The size that training takes where the user names none.

use anyhow::Result;
use hvo_core::console::note;
use hvo_core::settings::Size;
use hvo_core::settings::table::leaves;

use super::{Definition, RunFolder};
use crate::settings::Layers;

/// Chooses the size for settings that name none. It is that of the existing `runs`, each given with the layers that
/// would define it now. If they do not decide it, the device does.
pub fn default_size<'a>(runs: impl IntoIterator<Item = (RunFolder, &'a Layers)>, is_on_a_gpu: bool) -> Result<Size> {
    let mut started = Vec::new();
    for (run, layers) in runs.into_iter().filter(|(run, _)| run.is_started()) {
        started.push((run.definition()?, layers));
    }
    // A run stores its settings but not their size, so the size with the fewest differing settings is taken.
    let distance = |size| started.iter().map(|(run, layers)| differences(run, layers, size)).sum::<Result<usize>>();
    let usual = Size::usual(is_on_a_gpu);
    let mut nearest = usual;
    for size in Size::ALL {
        if distance(size)? < distance(nearest)? {
            nearest = size;
        }
    }
    if nearest != usual {
        note!("Keeping the size {} of the runs that exist. --pipeline names another.", nearest.name());
    } else if !is_on_a_gpu {
        note!("Taking the size cpu, since there is no GPU to train on. For the papers' own, add --pipeline paper.");
    }
    Ok(nearest)
}

fn differences(run: &Definition, layers: &Layers, size: Size) -> Result<usize> {
    let mut layers = layers.clone();
    layers.default_size = size;
    let at_size = leaves(run.model().method(&layers.resolve()?).table());
    Ok(leaves(run.method.table()).iter().filter(|setting| !at_size.contains(setting)).count())
}
