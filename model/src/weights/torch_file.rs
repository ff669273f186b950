//! What `torch.save` writes of a state dict: a zip since PyTorch 1.6, and a row of pickles before.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use tch::{Kind, Tensor};

use super::pickle::{Id, Pickle, Value, number, take};

/// A tensor, as a view of a flat storage.
struct View {
    name: String,
    storage: String,
    kind: Kind,
    offset: i64,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

pub fn read(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let (views, storages) = if bytes.starts_with(b"PK") { read_zip(bytes)? } else { read_legacy(bytes)? };
    let tensor = |View { name, storage, offset, shape, strides, .. }| {
        let view = || {
            let storage = storages.get(&storage).context("its data are missing")?;
            anyhow::Ok(storage.f_as_strided(shape, strides, offset).context("it exceeds its data")?.f_contiguous()?)
        };
        view().with_context(|| format!("tensor {name}")).map(|tensor| (name.clone(), tensor))
    };
    views.into_iter().map(tensor).collect()
}

type Contents = (Vec<View>, HashMap<String, Tensor>);

fn read_zip(bytes: &[u8]) -> Result<Contents> {
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes))?;
    let first = zip.by_index(0)?.enclosed_name().context("its zip is malformed")?;
    let root = first.iter().next().unwrap_or_default().to_string_lossy().into_owned();
    let mut member = |name: &str| {
        // PyTorch compresses nothing, so no member is larger than the file.
        let mut content = Vec::new();
        let member = zip.by_name(&format!("{root}/{name}"));
        member.with_context(|| format!("it has no {name}"))?.take(bytes.len() as u64).read_to_end(&mut content)?;
        anyhow::Ok(content)
    };
    let views = views_in(&mut &member("data.pkl")?[..])?;
    let mut storages = HashMap::new();
    for View { storage, kind, .. } in &views {
        if !storages.contains_key(storage) {
            storages.insert(storage.clone(), flat(&member(&format!("data/{storage}"))?, *kind)?);
        }
    }
    Ok((views, storages))
}

fn read_legacy(mut bytes: &[u8]) -> Result<Contents> {
    // A magic number, a version and facts of the machine come first. The storages' keys and the storages come last.
    (0..3).try_for_each(|_| Pickle::read(&mut bytes).map(drop))?;
    let views = views_in(&mut bytes)?;
    let mut storages = HashMap::new();
    let (keys, top) = Pickle::read(&mut bytes)?;
    for &key in keys.items(top)? {
        let key = keys.text(key)?;
        let kind = views.iter().find(|view| view.storage == key).context("it holds more than a state dict")?.kind;
        let length = number(&mut bytes, 8)?.saturating_mul(kind.elt_size_in_bytes());
        storages.insert(key.to_owned(), flat(take(&mut bytes, length)?, kind)?);
    }
    Ok((views, storages))
}

fn flat(bytes: &[u8], kind: Kind) -> Result<Tensor> {
    Ok(Tensor::f_from_data_size(bytes, &[(bytes.len() / kind.elt_size_in_bytes()) as i64], kind)?)
}

fn views_in(bytes: &mut &[u8]) -> Result<Vec<View>> {
    let (pickle, top) = Pickle::read(bytes)?;
    let tensors = pickle.items(top)?.as_chunks().0.iter().filter_map(|&[name, value]| match pickle.value(value) {
        Value::Tensor(arguments) => Some(view_of(&pickle, name, *arguments)),
        _ => None,
    });
    let views = tensors.collect::<Result<Vec<_>>>()?;
    ensure!(!views.is_empty(), "it is no dictionary of tensors");
    Ok(views)
}

fn view_of(pickle: &Pickle, name: Id, arguments: Id) -> Result<View> {
    const MALFORMED: &str = "a tensor's description is malformed";
    let &[storage, offset, shape, strides, ..] = pickle.items(arguments)? else { bail!(MALFORMED) };
    let Value::Storage(description) = *pickle.value(storage) else { bail!(MALFORMED) };
    let &[_, class, key, ..] = pickle.items(description)? else { bail!(MALFORMED) };
    let kind = match pickle.text(class)? {
        "torch.FloatStorage" => Kind::Float,
        "torch.HalfStorage" => Kind::Half,
        "torch.BFloat16Storage" => Kind::BFloat16,
        "torch.DoubleStorage" => Kind::Double,
        "torch.LongStorage" => Kind::Int64,
        "torch.IntStorage" => Kind::Int,
        "torch.ByteStorage" | "torch.BoolStorage" => Kind::Uint8,
        other => bail!("it holds a {other:?}, which hvo does not read"),
    };
    let sizes = |list| pickle.items(list)?.iter().map(|&size| pickle.size(size)).collect::<Result<Vec<_>>>();
    let name = pickle.text(name)?.to_owned();
    let storage = pickle.text(key)?.to_owned();
    Ok(View { name, storage, kind, offset: pickle.size(offset)?, shape: sizes(shape)?, strides: sizes(strides)? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    /// `{"w": [[1, 3], [2, 4]]}`, as a transposed view of the storage `[1, 2, 3, 4]`.
    fn legacy_file() -> Vec<u8> {
        let header = b"\x80\x02K\x01.".repeat(3);
        let dictionary = b"\x80\x02}q\x00U\x01wctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\n\
            U\x010U\x03cpuK\x04NtQK\x00K\x02K\x02\x86K\x01K\x02\x86\x89NtRs.";
        let values = [1f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).concat();
        [&header[..], dictionary, b"\x80\x02]U\x010a.", &4u64.to_le_bytes(), &values].concat()
    }

    #[test]
    fn a_view_is_read_through_its_strides() {
        let [(name, tensor)] = &read(&legacy_file()).unwrap()[..] else { panic!() };
        assert_eq!((&**name, Vec::<f32>::try_from(tensor.view(-1)).unwrap()), ("w", vec![1.0, 3.0, 2.0, 4.0]));
    }

    #[test]
    fn code_is_refused_by_name() {
        let error = read(b"\x80\x02cos\nsystem\nU\x04true\x85R.").unwrap_err().to_string();
        assert!(error.contains("would call \"os.system\""), "{error}");
    }

    #[test]
    fn every_cut_is_an_error_and_no_damage_is_a_panic() {
        let whole = legacy_file();
        let mut rng = Rng::new(1);
        assert!((0..whole.len()).all(|length| read(&whole[..length]).is_err()));
        let is_refused = |_: &usize| {
            let mut damaged = whole.clone();
            (0..1 + rng.below(3)).for_each(|_| damaged[rng.below(whole.len())] = rng.below(256) as u8);
            read(&damaged).is_err()
        };
        assert!((0..3_000).filter(is_refused).count() > 2_000);
    }
}
