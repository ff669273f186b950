//! A web server on loopback that can misbehave in every way that a crawler must survive.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// The origin that pages are written with, and that the server replaces with its own.
const PLACEHOLDER: &str = "https://howto.example";

#[derive(Clone)]
pub struct Asked {
    /// Decoded, with its query.
    pub path: String,
    /// The request's headers, in lower case.
    pub headers: String,
    pub body: String,
    /// How often this path was asked for before.
    pub earlier: usize,
    pub at: Instant,
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    manner: Manner,
}

#[derive(PartialEq)]
pub enum Manner {
    Whole,
    /// Half the promised body.
    CutShort,
    /// The connection closes with no answer.
    Dropped,
    /// No answer until the client gives up.
    Silent,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }
    }

    pub fn status(status: u16) -> Self {
        Self { status, headers: String::new(), body: Vec::new(), manner: Manner::Whole }
    }

    pub fn redirect(to: &str) -> Self {
        Self::status(301).header("Location", to)
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn in_manner(self, manner: Manner) -> Self {
        Self { manner, ..self }
    }
}

pub struct Site {
    pub origin: String,
    log: Arc<Mutex<Vec<Asked>>>,
    is_closed: Arc<AtomicBool>,
}

impl Site {
    pub fn serve(answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            log: Arc::default(),
            is_closed: Arc::default(),
        };
        let shared = Arc::new((site.origin.clone(), site.log.clone(), answer));
        let is_closed = site.is_closed.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !is_closed.load(Ordering::Relaxed)) {
                let shared = shared.clone();
                std::thread::spawn(move || respond(stream, &shared.0, &shared.1, &shared.2));
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub fn log(&self) -> Vec<Asked> {
        self.log.lock().unwrap().clone()
    }

    pub fn paths(&self) -> Vec<String> {
        self.log().into_iter().map(|asked| asked.path).collect()
    }

    pub fn times_asked(&self, path: &str) -> usize {
        self.log().iter().filter(|asked| asked.path == path).count()
    }

    /// The paths that were asked for more than once, but for robots.txt, which each run reads.
    pub fn repeats(&self) -> Vec<String> {
        self.log()
            .into_iter()
            .filter(|asked| asked.earlier > 0 && asked.path != "/robots.txt")
            .map(|asked| asked.path)
            .collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Relaxed);
        TcpStream::connect(self.origin.trim_start_matches("http://")).ok();
    }
}

fn respond(
    mut stream: TcpStream,
    origin: &str,
    log: &Mutex<Vec<Asked>>,
    answer: &impl Fn(&Asked) -> Reply,
) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let path = percent_encoding::percent_decode_str(lines.next()?.split(' ').nth(1)?).decode_utf8().ok()?.into_owned();
    let headers = lines.by_ref().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase();
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = std::io::read_to_string(reader.by_ref().take(length.unwrap_or(0))).ok()?;
    let asked = {
        let mut log = log.lock().ok()?;
        let earlier = log.iter().filter(|asked| asked.path == path).count();
        log.push(Asked { path, headers, body, earlier, at: Instant::now() });
        log.last()?.clone()
    };
    let Reply { status, headers, body, manner } = answer(&asked);
    let body = String::from_utf8(body)
        .map_or_else(|binary| binary.into_bytes(), |text| text.replace(PLACEHOLDER, origin).into());
    let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    match manner {
        Manner::Whole => stream.write_all(&[head.as_bytes(), &body].concat()).ok(),
        Manner::CutShort => stream.write_all(&[head.as_bytes(), &body[..body.len() / 2]].concat()).ok(),
        Manner::Dropped => None,
        Manner::Silent => reader.fill_buf().ok().map(drop),
    }
}

/// The answer of the site in fixtures/.
pub fn fixture(asked: &Asked) -> Reply {
    let file = super::repository().join("fixtures/site").join(&asked.path[1..]);
    std::fs::read(&file)
        .or_else(|_| std::fs::read(file.with_added_extension("html")))
        .map_or(Reply::status(404), Reply::ok)
}

/// A page in wikiHow's markup with two steps, each with a clip at /video/NAME-N.mp4.
pub fn article(name: &str) -> String {
    let step = |number| {
        let clip =
            format!(r#"<div class="mwimg"><video class="m-video" data-src="/{name}-{number}.mp4"></video></div>"#);
        format!(r#"<li>{clip}<div class="step"><b class="whb">{name} {number}.</b></div></li>"#)
    };
    format!(r#"<h1>{name}</h1><div class="section steps"><ol class="steps_list_2">{}{}</ol></div>"#, step(1), step(2))
}

/// Paths are taken as relative to the site.
pub fn sitemap(links: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!(
        "<urlset>{}</urlset>",
        links.into_iter().map(|link| format!("<url><loc>{link}</loc></url>")).collect::<String>()
    )
}
