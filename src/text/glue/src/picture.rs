use crate::{Result, Sink, Slice, guard};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb, RgbImage};
use std::io::Cursor;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Size {
    width: u32,
    height: u32,
}

/// The decoder paints what is missing of a JPEG grey, so this looks for the marker that ends its scans.
fn jpeg_ends(mut file: &[u8]) -> bool {
    while let [0xFF, marker, high, low, ..] = *file {
        let length = match marker {
            0xDA => break,
            0xFF => 1,
            0xD8 => 2,
            _ => 2 + usize::from(u16::from_be_bytes([high, low])),
        };
        file = file.get(length..).unwrap_or_default();
    }
    file.windows(2).any(|pair| pair == [0xFF, 0xD9])
}

/// As a viewer shows it. Dropping the alpha instead would leave black text on black.
fn on_white(image: DynamicImage) -> RgbImage {
    if !image.has_alpha() {
        return image.into_rgb8();
    }
    let rgba = image.into_rgba8();
    RgbImage::from_fn(rgba.width(), rgba.height(), |x, y| {
        let [red, green, blue, alpha] = rgba.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|level| ((level * alpha + 255 * (255 - alpha) + 127) / 255) as u8))
    })
}

fn decode(file: &[u8], most_pixels: u64) -> Result<RgbImage> {
    let mut reader = ImageReader::new(Cursor::new(file)).with_guessed_format()?;
    match reader.format() {
        Some(ImageFormat::Jpeg) if !jpeg_ends(file) => return Err("the JPEG is cut short".into()),
        Some(ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::WebP | ImageFormat::Gif) => {}
        _ => return Err("it is not a PNG, JPEG, WebP or GIF".into()),
    }
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * most_pixels);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if !(1..=most_pixels).contains(&(u64::from(width) * u64::from(height))) {
        return Err(format!("it has {width} by {height} pixels, and the limit is {most_pixels} in all").into());
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(on_white(image))
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_picture_decode(
    file: Slice<u8>,
    most_pixels: u64,
    size: &mut Size,
    rgb: Sink<u8>,
    error: Sink<u8>,
) -> bool {
    guard(&error, || {
        let image = decode(file.items(), most_pixels)?;
        *size = Size { width: image.width(), height: image.height() };
        rgb.write(image.as_raw());
        Ok(())
    })
    .is_some()
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_picture_resize(
    rgb: Slice<u8>,
    from: Size,
    to: Size,
    lobes: u32,
    resized: Sink<u8>,
    error: Sink<u8>,
) -> bool {
    guard(&error, || {
        let filter = [FilterType::Bilinear, FilterType::CatmullRom, FilterType::Lanczos3][lobes as usize - 1];
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
        let mut bytes = vec![0; 3 * to.width as usize * to.height as usize];
        Resizer::new().resize_typed(
            &TypedImageRef::<U8x3>::from_buffer(from.width, from.height, rgb.items())?,
            &mut TypedImage::<U8x3>::from_buffer(to.width, to.height, &mut bytes)?,
            &options,
        )?;
        resized.write(&bytes);
        Ok(())
    })
    .is_some()
}
