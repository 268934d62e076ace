//! The images that `see` has taken in, until the line that ran it is presented.

use parking_lot::Mutex;

use ctxfs_core::media::Image;

pub const MAX_IMAGES: usize = 8;

/// Each with what `see` printed for it.
#[derive(Default)]
pub struct Images(Mutex<Vec<(String, Image)>>);

impl Images {
    /// Says whether there was room.
    pub fn add(&self, caption: String, image: Image) -> bool {
        let mut images = self.0.lock();
        let fits = images.len() < MAX_IMAGES;
        images.extend(fits.then_some((caption, image)));
        fits
    }

    pub fn take(&self) -> Vec<(String, Image)> {
        std::mem::take(&mut self.0.lock())
    }
}
