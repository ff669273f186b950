//! Removes passwords, tokens and signatures from URLs before they are shown or published.

use std::borrow::Cow;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};
use sha2::{Digest, Sha256};
use url::Url;

use super::Procedure;

/// A secret can have any name, so only these query parameters are kept. They select a page or an image size.
const PLAIN_PARAMETERS: &str = "id p page pg paged page_id pageid post title curid oldid v article recipe lang \
                                w h width height size resize fit crop format quality";

/// This matches plain text, since messages contain URLs too, and a malformed URL still holds its password.
static RISKY_PART: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        // An unescaped password may hold a slash. Digits alone before a slash are a port.
        r#"(?<login>//(?:[^\s/?#"]*@|[^\s/?#":\[]+:\d*[^\s\d/?"][^\s"]*@))"#,
        r#"(?<mark>[?#;])(?<parameters>[\w.%\[\]&-]+=(?:[^\s"<>\\]*[^\s"<>\\.,:;)'`])?)"#,
        // A query may be a bare token.
        r#"(?<url>://[^\s"?]+)\?[\w.%-]*[\w-](?<end>[\s",:)]|$)"#,
    ];
    Regex::new(&parts.join("|")).expect("the pattern is valid")
});

pub fn without_secrets(text: &str) -> Cow<'_, str> {
    RISKY_PART.replace_all(text, |found: &Captures| {
        let is_plain = |parameter: &&str| {
            let name = parameter.split('=').next().unwrap_or_default();
            PLAIN_PARAMETERS.split_whitespace().any(|plain| plain.eq_ignore_ascii_case(name))
                && parameter.matches('=').count() == 1
                && !parameter.contains("%3D")
        };
        if found.name("login").is_some() {
            return "//".to_owned();
        }
        if let Some(url) = found.name("url") {
            return without_secrets(url.as_str()).into_owned() + &found["end"];
        }
        match found["parameters"].split(['&', ';', '#']).filter(is_plain).join("&") {
            plain if plain.is_empty() => plain,
            plain => format!("{}{plain}", &found["mark"]),
        }
    })
}

/// Cleans an id or a group. These must stay distinct, so a hash is appended if anything was removed.
pub fn name_without_secrets(name: &str) -> String {
    match without_secrets(name) {
        clean if clean == name => name.to_owned(),
        clean => format!("{clean}~{}", hex::encode(&Sha256::digest(name)[..6])),
    }
}

pub fn url_without_secrets(url: &Url) -> Url {
    let is_remote = url.scheme() != "file";
    without_secrets(url.as_str()).parse().ok().filter(|_| is_remote).unwrap_or_else(|| url.clone())
}

impl Procedure {
    /// Media keep their URLs, because the store finds them by those.
    pub fn without_secrets(mut self) -> Self {
        for name in [&mut self.id, &mut self.group, &mut self.translation_of] {
            *name = name_without_secrets(name);
        }
        let image_licences = self.steps.iter_mut().map(|step| &mut step.image_licence);
        for text in [&mut self.url, &mut self.title, &mut self.licence].into_iter().chain(image_licences) {
            if let Cow::Owned(clean) = without_secrets(text) {
                *text = clean;
            }
        }
        self
    }

    /// Also cleans the URLs of media, for a record that is printed or exported.
    pub fn redacted(self) -> Self {
        let mut shown = self.without_secrets();
        let of_steps = shown.steps.iter_mut().flat_map(|step| step.image.iter_mut().chain(&mut step.video));
        for url in of_steps.chain(&mut shown.recording.video) {
            *url = url_without_secrets(url);
        }
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_what_names_the_page_stays() {
        for (text, clean) in [
            ("http://ann:s3cret@howto.example/Tea", "http://howto.example/Tea"),
            ("http://s3cret@howto.example:8080/a@2x.png", "http://howto.example:8080/a@2x.png"),
            ("http://ann:s3/c@ret@howto.example/", "http://howto.example/"),
            (
                "http://howto.example/a.mp4?X-Amz-Signature=s3cret&w=600: HTTP 404",
                "http://howto.example/a.mp4?w=600: HTTP 404",
            ),
            (
                "see http://howto.example/?k=s3cret, and (//howto.example/a;jsessionid=s3cret)",
                "see http://howto.example/, and (//howto.example/a)",
            ),
            ("http://howto.example/watch?v=abc#access_token=s3cret", "http://howto.example/watch?v=abc"),
            ("http://ann:s3cret@howto.example/a.jpg?s3cret failed", "http://howto.example/a.jpg failed"),
            ("http://howto.example/?page=/a?token=s3cret", "http://howto.example/"),
            (
                r#"{"url": "http://howto.example/a?token=s3cret", "n": 1}"#,
                r#"{"url": "http://howto.example/a", "n": 1}"#,
            ),
        ] {
            assert_eq!(without_secrets(text), clean);
        }
        for text in ["http://howto.example:8080/a@2x.png", "index.php?title=Tea&oldid=4", "Done? Then x=2; y = 3"] {
            assert_eq!(without_secrets(text), text);
        }
    }

    #[test]
    fn names_stay_distinct_and_are_cleaned_once() {
        let [one, other] = ["guide?k=1", "guide?k=2"].map(name_without_secrets);
        assert!(one.starts_with("guide~") && one != other);
        assert_eq!(name_without_secrets(&one), one);
    }
}
