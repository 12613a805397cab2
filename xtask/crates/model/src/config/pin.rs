//! Pins: the URL and SHA-256 of a download.

use serde::{Deserialize, Deserializer, Serialize};
use shimforge_base::digest::Sha256;
use shimforge_base::redact;
use url::Url;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    #[serde(deserialize_with = "checked_url")]
    pub url: String,
    pub sha256: Sha256,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

impl Pin {
    /// The last part of the URL's path, decoded.
    pub fn file_name(&self) -> String {
        Self::name_in(&self.url).unwrap_or_default()
    }

    /// The name of the file at a URL, if the URL can be a pin's.
    pub fn name_in(url: &str) -> Result<String, String> {
        let shown = redact::url(url);
        let url =
            Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "file"));
        let url = url.ok_or_else(|| format!("`{shown}` is not an https, http or file URL"))?;
        let last = url.path().rsplit('/').next().unwrap_or_default();
        let name = percent_encoding::percent_decode_str(last).decode_utf8_lossy();
        match shimforge_archive::member_name(&name) {
            Ok(plain) if plain == name && !plain.is_empty() && !plain.contains('/') => Ok(plain),
            _ => Err(format!("`{shown}` does not end in a file name")),
        }
    }

    /// The pin as it may be published, without credentials.
    #[must_use]
    pub fn public(&self) -> Self {
        Self { url: redact::url(&self.url), ..self.clone() }
    }
}

fn checked_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let url = String::deserialize(deserializer)?.trim().to_owned();
    Pin::name_in(&url).map_err(serde::de::Error::custom)?;
    Ok(url)
}
