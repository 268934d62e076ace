//! `see`: an image for a model to look at, or else what a file is.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use crate::view::{MAX_IMAGES, View};
use ctxfs_core::action::{Effect, Exit, Failure, Output, Uploads};
use ctxfs_core::error::Error;
use ctxfs_core::media::{self, Image};
use ctxfs_core::run::Kind;
use ctxfs_core::upload::Upload;
use ctxfs_core::wording::brief;

/// Model APIs refuse larger ones.
const MAX_IMAGE_BYTES: u64 = 5 << 20;

#[derive(Deserialize)]
pub struct See {
    file: String,
    #[serde(skip)]
    upload: Option<Upload>,
}

#[async_trait]
impl BuiltIn for See {
    const NAME: &str = "see";
    const SUMMARY: &str = "Look at an image, or learn what kind of file something is";
    const DETAILS: &str = "Under `ctxfs mcp`, a PNG, JPEG, GIF or WebP image comes back as an \
        image. Otherwise it prints the file's kind and size.";
    const EFFECT: Effect = Effect::Read;
    const REQUIRED: &[&str] = &["file"];
    const FILE: Option<&str> = Some("file");

    fn arguments() -> Value {
        json!({
            "file": {
                "type": "string",
                "description": "A path as your shell takes it, or - for stdin",
                "examples": ["chart.png"],
            },
        })
    }

    fn take_file(&mut self, uploads: &Uploads) {
        self.upload = uploads.get(&self.file).cloned();
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let upload = self.upload.ok_or(Error::invalid("name the file as a word: see FILE"))?;
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < upload.size.min(MAX_IMAGE_BYTES) {
            bytes.extend(upload.read(bytes.len() as u64).await.map_err(Error::from)?);
        }
        let binary = media::binary(&bytes);
        let name = brief(upload.name.as_deref().unwrap_or("stdin"), 255);
        let kind = binary.map_or("text", |binary| binary.name);
        let caption = format!("{name}: {kind}, {}", media::size(upload.size));
        output.stdout(format!("{caption}\n").as_bytes()).await;

        let Some(media_type) = binary.and_then(|binary| binary.image_type) else {
            let reader = binary.map_or("cat FILE", |binary| binary.reader);
            output.stdout(format!("It is no image to look at. Try: {reader}\n").as_bytes()).await;
            return Ok(());
        };
        if view.run_state.kind != Some(Kind::Server) {
            output.stdout(b"Only a client of `ctxfs mcp` is shown the image itself.\n").await;
            return Ok(());
        }
        if upload.size > MAX_IMAGE_BYTES {
            let most = media::size(MAX_IMAGE_BYTES);
            return Err(Error::io(format!("an image can have {most}; scale it down first")).into());
        }
        let withheld =
            || Failure::new(Exit::Withheld, "the image holds a secret, so it is withheld");
        let base64 =
            BASE64_STANDARD.encode(view.secrets().mask_if_text(&bytes).ok_or_else(withheld)?);
        if view.images.add(caption, Image { media_type: media_type.to_owned(), base64 }) {
            return Ok(());
        }
        Err(Error::io(format!("a line can show {MAX_IMAGES} images; see this in the next")).into())
    }
}
