//! Writes a user's steps in their new order.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::ordering::Order;
use hvo_core::procedure::{Procedure, full_text, tidy};
use hvo_core::workspace::files::paths_in;
use hvo_core::workspace::output::{InputFiles, OutputFile};
use hvo_data::build::TempDataset;
use hvo_media::images;
use hvo_source::{extension_of, portable_record};
use image::{ImageFormat, RgbImage};

use super::sheet;
use crate::settings::{Layers, Settings};

pub struct OrderFile {
    file: OutputFile,
    form: OrderFormat,
}

enum OrderFormat {
    Records,
    Lines,
    Sheet(ImageFormat),
}

impl OrderFile {
    /// Fails before any work is done if the format cannot hold these procedures, or if the file is an input.
    pub fn new(file: PathBuf, inputs: &[PathBuf], procedures: &[Procedure]) -> Result<Self> {
        let output = OutputFile::new(&file, read_from(inputs, procedures))?;
        let form = match &*file.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "jsonl" | "json" => OrderFormat::Records,
            "txt" => OrderFormat::Lines,
            "jpg" | "jpeg" => OrderFormat::Sheet(ImageFormat::Jpeg),
            "png" => OrderFormat::Sheet(ImageFormat::Png),
            _ => bail!("--out takes a file that ends in .jsonl, .txt, .jpg or .png"),
        };
        let mut steps = procedures.iter().flat_map(|procedure| &procedure.steps);
        let lack = match form {
            OrderFormat::Records => None,
            _ if procedures.len() > 1 => Some("holds one procedure, and the input has several"),
            OrderFormat::Lines => steps.any(|step| !step.has_text()).then_some("needs text for every step"),
            OrderFormat::Sheet(_) => {
                steps.any(|step| step.media().next().is_none()).then_some("needs an image or a clip for every step")
            }
        };
        ensure!(lack.is_none(), "{} {}; write .jsonl", file.display(), lack.unwrap_or_default());
        Ok(Self { file: output, form })
    }

    pub fn write<'a>(&self, ordered: impl Iterator<Item = (&'a Procedure, &'a Order)>) -> Result<()> {
        let mut bytes = Vec::new();
        for (given, order) in ordered {
            let steps = order.positions().iter().map(|&at| given.steps[at].clone()).collect();
            let procedure = Procedure { steps, ..given.clone().without_other_orders() };
            bytes.extend(match self.form {
                OrderFormat::Records => format!("{}\n", portable_record(&procedure, self.file.folder())?).into_bytes(),
                OrderFormat::Lines => {
                    let lines = procedure.steps.iter().map(|step| tidy(&full_text(&step.headline, &step.text)) + "\n");
                    lines.collect::<String>().into_bytes()
                }
                OrderFormat::Sheet(format) => encode(&contact_sheet(procedure)?, format)?,
            });
        }
        self.file.write(&bytes)
    }
}

/// Returns the files that must not be overwritten: the inputs, the media, and any text that may be a caption.
pub fn read_from(inputs: &[PathBuf], procedures: &[Procedure]) -> InputFiles {
    let texts = inputs.iter().flat_map(|input| paths_in(input)).filter(|file| extension_of(file) == "txt");
    let media = procedures.iter().flat_map(Procedure::media).flat_map(url::Url::to_file_path);
    let with_captions = media.flat_map(|medium| [medium.with_extension("txt"), medium]);
    inputs.iter().cloned().chain(texts).chain(with_captions).collect()
}

fn contact_sheet(procedure: Procedure) -> Result<RgbImage> {
    let Settings { media, split, .. } = Layers::default().resolve()?;
    let steps = TempDataset::images_of(procedure, media, split).context("cannot make the contact sheet")?;
    let cells = steps.iter().map(|step| Ok((images::from_jpeg(&step.images.image)?, step.headline_or_text())));
    sheet::draw(&cells.collect::<Result<Vec<_>>>()?)
}

fn encode(sheet: &RgbImage, format: ImageFormat) -> Result<Vec<u8>> {
    if format == ImageFormat::Jpeg {
        return images::to_jpeg(sheet, 90);
    }
    let mut bytes = std::io::Cursor::new(Vec::new());
    sheet.write_to(&mut bytes, format)?;
    Ok(bytes.into_inner())
}
