//! A contact sheet: numbered images in a grid, with their captions.

use std::convert::Infallible;

use anyhow::Result;
use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::text::{Baseline, Text};
use hvo_core::procedure::shortened;
use hvo_media::images::fit_within;
use image::{Rgb, RgbImage, imageops};

/// These sizes are in pixels.
const IMAGE_SIZE: (u32, u32) = (432, 288);
const CAPTION_HEIGHT: u32 = 44;
const MARGIN: u32 = 16;
const LINE_CHARS: usize = 48;

struct Canvas(RgbImage);

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.0.dimensions().into()
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        for Pixel(at, colour) in pixels {
            if let Some(pixel) = self.0.get_pixel_mut_checked(at.x as u32, at.y as u32) {
                *pixel = Rgb([colour.r(), colour.g(), colour.b()]);
            }
        }
        Ok(())
    }
}

pub fn draw(cells: &[(RgbImage, &str)]) -> Result<RgbImage> {
    let columns = (cells.len() as f64).sqrt().ceil().max(1.0) as u32;
    let across = IMAGE_SIZE.0 + MARGIN;
    let down = IMAGE_SIZE.1 + CAPTION_HEIGHT + MARGIN;
    let width = columns * across + MARGIN;
    let height = (cells.len() as u32).div_ceil(columns) * down + MARGIN;
    let mut canvas = Canvas(RgbImage::from_pixel(width, height, Rgb([255; 3])));
    for (at, (image, caption)) in (0..).zip(cells) {
        let x = MARGIN + at % columns * across;
        let y = MARGIN + at / columns * down;
        let fitted = fit_within(image, IMAGE_SIZE)?;
        imageops::replace(&mut canvas.0, &fitted, x.into(), (y + IMAGE_SIZE.1 - fitted.height()).into());
        let style = MonoTextStyle::new(&iso_8859_1::FONT_9X18, Rgb888::BLACK);
        let corner = Point::new(x as i32, (y + IMAGE_SIZE.1 + 6) as i32);
        Text::with_baseline(&two_lines(at + 1, caption), corner, style, Baseline::Top).draw(&mut canvas)?;
    }
    Ok(canvas.0)
}

/// The font has Latin-1 alone. A caption in other letters is left out, rather than drawn as question marks.
fn two_lines(number: u32, caption: &str) -> String {
    let is_drawable = !caption.chars().any(|c| c.is_alphabetic() && c > 'ÿ');
    let text = format!("{number}. {}", if is_drawable { caption } else { "" });
    let text =
        shortened(&text, 2 * LINE_CHARS - 16).replace('…', "...").replace(['‘', '’'], "'").replace(['“', '”'], "\"");
    let Some((limit, _)) = text.char_indices().nth(LINE_CHARS) else { return text };
    let cut = text[..limit].rfind(' ').filter(|space| limit - space <= 12).unwrap_or(limit);
    format!("{}\n{}", &text[..cut], text[cut..].trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn captions_keep_to_two_lines_and_to_the_fonts_letters() {
        assert_eq!(two_lines(2, "Sauté the cook’s onions"), "2. Sauté the cook's onions");
        assert_eq!(two_lines(3, "卵を割る"), "3.");
        for caption in ["é".repeat(300), "stir well ".repeat(30)] {
            let text = two_lines(200, &caption);
            assert!(text.lines().count() == 2 && text.lines().all(|line| line.chars().count() <= LINE_CHARS), "{text}");
        }
    }
}
