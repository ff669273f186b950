//! Removes passwords, tokens and signatures from the URLs in a text, and changes nothing else.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use url::{Host, Url, form_urlencoded};

use crate::workspace::digest::Digest;

use super::Procedure;

/// These parameters select a page or an image size, so their values are kept even if they look random.
const PLAIN_NAMES: &str = "id p page pg paged page_id pageid post title curid oldid v list q article recipe lang \
                           w h width height size resize fit crop format quality";
/// A value has a secret's form if more characters than this are outside words and numbers. "1080p" has not.
const MAX_ODD_CHARS: usize = 5;
/// A Unix time has this many digits, and few words have more letters than this.
const MAX_DIGITS: usize = 10;
const MAX_LETTERS: usize = 15;
/// This many hexadecimal digits of a name's hash stand in for its secrets.
const HASH_DIGITS: usize = 12;

fn compiled(pattern: &str) -> Regex {
    // Chinese and Japanese put no space after a URL, so their punctuation ends one too.
    Regex::new(&pattern.replace("END", r#"\s"[\p{P}--\p{ASCII}]"#)).expect("the pattern is valid")
}

/// These patterns match plain text, since a malformed URL still holds its password.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"(?x) (?<scheme>[A-Za-z][A-Za-z0-9+.-]*:)? //
          # A Windows domain may precede the user, and the user may be a mail address.
          (?<user>(?:\w+\\{1,2})? [A-Za-z0-9_.%+~=!*$<>{}@-]*)
          # An unescaped password may hold a slash. Digits alone before a slash are a port.
          (?::(?<password>[^END/?\#\\]* | \d*[^END\d/?<>\\][^END<>\\]*))? @",
    )
});
/// A URL has a scheme, or else a file name or a path before its query.
static URL: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"(?:(?<host>://|//[\w-]+\.\w)|\w[./][\w./-]*\?)(?:[^END<>\\`]*[^END<>\\`.,:;!?])?"));
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"(?<mark>[?&;#])(?<name>[\w.%\[\]-]*[\w\]-])(?:=(?<value>[^&;#'()\]|]*))?"));
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"(?xi) token|secret|passw|passphrase|pwd|signature|credential|session|sessid|authoriz|^x-(?:amz|goog)-
          | (?:key|auth|pass)(?:$|[^a-z]) | (?:^|[^a-z])(?:sig|sid|pw|pin|otp|code|jwt|hmac|policy|ticket)(?:$|[^a-z])",
    )
});
/// Instructions write `$TOKEN`, `{token}`, `<token>` or `YOUR_TOKEN` where the reader's own secret belongs.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"^(?:\$[A-Z_]*|\$?\{+[A-Za-z_.-]+\}+|<[A-Za-z_-]+>|YOUR_[A-Z_]+|)$"));

pub fn without_secrets(text: &str) -> Cow<'_, str> {
    if !(text.contains("//") || text.contains('?')) {
        return text.into();
    }
    let without_logins = LOGIN.replace_all(text, without_login);
    let clean = URL.replace_all(&without_logins, without_secret_parameters);
    if clean == text { text.into() } else { clean.into_owned().into() }
}

fn without_login(found: &Captures) -> String {
    let scheme = found.name("scheme").map_or("", |scheme| scheme.as_str());
    let user = &found["user"];
    let is_secret = match found.name("password").filter(|password| !password.is_empty()) {
        Some(password) => !PLACEHOLDER.is_match(password.as_str()),
        None if scheme.is_empty() || PLACEHOLDER.is_match(user) => false,
        // Web servers take a token in the user's place, whereas ssh://git@ names an account.
        None => scheme.to_lowercase().contains("http") || looks_random(user),
    };
    if is_secret { format!("{scheme}//") } else { found[0].to_owned() }
}

fn without_secret_parameters(url: &Captures) -> String {
    // The mark that opened a removed parameter passes to the one that directly follows it.
    let mut freed = None;
    let clean = PARAMETER.replace_all(&url[0], |found: &Captures| {
        let whole = found.get_match();
        let own_mark = char::from(whole.as_str().as_bytes()[0]);
        let inherited = freed.take().filter(|&(_, end)| end == whole.start() && own_mark == '&');
        let mark = inherited.map_or(own_mark, |(mark, _)| mark);
        if is_secret_parameter(found, url.name("host").is_some()) {
            freed = Some((mark, whole.end()));
            return String::new();
        }
        format!("{mark}{}", &whole.as_str()[1..])
    });
    clean.into_owned()
}

/// A secret can have any name, so its value is judged too, but only in what is surely a URL.
fn is_secret_parameter(found: &Captures, has_host: bool) -> bool {
    let name = &found["name"];
    let Some(value) = found.name("value") else {
        // A query may be a bare token.
        return has_host && "?&".contains(&found["mark"]) && looks_random(&decoded(name));
    };
    let value = decoded(value.as_str());
    // The hash at the end of a cleaned name is no secret.
    let value = if had_secrets(&value) { &value[..value.len() - HASH_DIGITS] } else { &value };
    let is_plain = PLAIN_NAMES.split_whitespace().any(|plain| plain.eq_ignore_ascii_case(name));
    // A value may be another URL, with a query or a login of its own.
    let has_a_query = value.contains('=');
    let has_a_login = value.contains("//") && value.contains('@');
    let is_random = (has_a_query || !is_plain) && looks_random(value);
    let has_secret_form = is_random || has_a_login || (has_a_query && SECRET_NAME.is_match(value));
    !PLACEHOLDER.is_match(value) && (SECRET_NAME.is_match(name) || (has_host && has_secret_form))
}

fn decoded(value: &str) -> String {
    form_urlencoded::parse(format!("={value}").as_bytes()).map(|(_, value)| value).collect()
}

/// Whether the text is more than words and short numbers, with punctuation between them.
fn looks_random(text: &str) -> bool {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| compiled("^(?:[0-9]+[hms]?)*$"));
    // A link into a video gives its time as in 15m41s.
    let is_number = |piece: &str| piece.len() <= MAX_DIGITS && NUMBER.is_match(piece);
    let is_word = |piece: &str| {
        let has_one_case = piece.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
            || piece.bytes().all(|byte| byte.is_ascii_uppercase());
        piece.len() <= MAX_LETTERS && piece.starts_with(char::is_alphabetic) && has_one_case
    };
    let pieces = text.split(|c: char| !c.is_ascii_alphanumeric());
    pieces.filter(|piece| !is_number(piece) && !is_word(piece)).map(str::len).sum::<usize>() > MAX_ODD_CHARS
}

/// Cleans an id or a group. These must stay distinct, so a hash is appended if anything was removed.
pub fn name_without_secrets(name: &str) -> String {
    // A page's group is its URL without the host, so it gets one, and is then cleaned as that URL is.
    const HOST: &str = "x://x/";
    let is_a_path = name.contains(['?', ';']) && !name.contains(char::is_whitespace);
    let host = if is_a_path { HOST } else { "" };
    match &without_secrets(&format!("{host}{name}"))[host.len()..] {
        clean if clean == name => name.to_owned(),
        clean => format!("{clean}~{}", &Digest::of(name).to_string()[..HASH_DIGITS]),
    }
}

/// Whether [`name_without_secrets`] has removed anything from this name.
pub fn had_secrets(name: &str) -> bool {
    let is_a_hash = |end: &str| end.len() == HASH_DIGITS && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.rsplit_once('~').is_some_and(|(_, end)| is_a_hash(end))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Whether a key or a token may be sent to this URL. A request to loopback must also bypass any proxy.
pub fn may_receive_secrets(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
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
        let own = [&mut self.url, &mut self.title, &mut self.section, &mut self.licence];
        let of_steps =
            self.steps.iter_mut().flat_map(|step| [&mut step.headline, &mut step.text, &mut step.image_licence]);
        let of_speech = self.recording.speech.iter_mut().map(|cue| &mut cue.text);
        for text in own.into_iter().chain(&mut self.categories).chain(of_steps).chain(of_speech) {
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
    use crate::random::Rng;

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
            ("postgres://ann:s3cret@db/tea and redis://:s3cret@db", "postgres://db/tea and redis://db"),
            (r"http://CORP\ann:s3cret@proxy,https://a@b.example:s3cret@proxy", "http://proxy,https://proxy"),
            (
                "fetch('https://howto.example/?apiKey=tea&guide=2').then(f)",
                "fetch('https://howto.example/?guide=2').then(f)",
            ),
            ("curl https://howto.example/?pin=1234&&ls", "curl https://howto.example/&&ls"),
            ("https://howto.example/?k=aBcDeFgHiJ。好", "https://howto.example/。好"),
            ("Open howto.example/a?password=tea.", "Open howto.example/a."),
            (
                r#"{"url": "http://howto.example/a?token=s3cret", "n": 1}"#,
                r#"{"url": "http://howto.example/a", "n": 1}"#,
            ),
        ] {
            assert_eq!(without_secrets(text), clean);
        }
        for text in [
            "http://howto.example:8080/a@2x.png",
            "index.php?title=Tea&oldid=4",
            "Done? Then x=2; y = 3",
            "export A=1;TOKEN=a1b2c3d4 #Port=2222",
            "https://howto.example/view.php?guide=30&amp;author=Ann+Lee&res=1080p#step3-install",
            "https://ann:$PASSWORD@howto.example/?key=YOUR_KEY&token={token}",
            "ssh://git@howto.example //div[@id] //@ts-ignore",
            "https://howto.example/?t=15m41s&url=search-alias%3Daps",
            "https://howto.example,ann@howto.example",
        ] {
            assert_eq!(without_secrets(text), text);
        }
    }

    #[test]
    fn a_planted_secret_goes_and_the_text_around_it_stays() {
        let words = ["A=1;B=2", "#Port=22", "é?", "a@b", "(x)", "a.php?n=3", "https://howto.example/?n=3", "key=1"];
        let urls = [
            ("https://ann:SECRET@howto.example/a", "https://howto.example/a"),
            ("ftp://SECRET@howto.example", "ftp://howto.example"),
            ("https://howto.example/?x=SECRET&y=SECRET&n=1", "https://howto.example/?n=1"),
            ("https://howto.example/?n=1&x=SECRET#top", "https://howto.example/?n=1#top"),
        ];
        let mut rng = Rng::new(1);
        for _ in 0..2_000 {
            let secret = format!("k7{}", hex::encode([(); 8].map(|()| rng.below(256) as u8)));
            let [before, after] = [(); 2].map(|()| words[rng.below(words.len())]);
            let (url, clean) = urls[rng.below(urls.len())];
            let clean = format!("{before} {clean}, {after}");
            assert_eq!(without_secrets(&format!("{before} {}, {after}", url.replace("SECRET", &secret))), clean);
            assert_eq!(without_secrets(&clean), clean);
        }
    }

    #[test]
    fn names_stay_distinct_and_are_cleaned_once() {
        let [one, other] = ["guide?n=1&k=s3cret1", "guide?n=1&k=s3cret2"].map(name_without_secrets);
        assert!(one.starts_with("guide?n=1~") && one != other && had_secrets(&one));
        assert_eq!(name_without_secrets(&one), one);
        for name in ["view.php?guide=30-1", "A=1;B=2", "Ready? Go"] {
            assert!(name_without_secrets(name) == name && !had_secrets(name));
        }
    }

    #[test]
    fn only_https_and_loopback_may_receive_secrets() {
        let may_receive = |url: &str| may_receive_secrets(&url.parse().unwrap());
        assert!(
            ["https://llm.example", "http://localhost:1", "http://127.0.0.2", "http://[::1]"]
                .into_iter()
                .all(may_receive)
        );
        assert!(!["http://llm.example", "http://localhost.example", "http://192.0.2.1"].into_iter().any(may_receive));
    }
}
