//! Faults of the site, of the network and of this machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process};

use super::{crawl_line, site_of, stored, stored_ids, totals};
use crate::support::site::{Asked, Manner, Reply, Site, article};
use crate::support::{Lab, wait_until};

#[test]
fn passing_faults_of_every_kind_of_request_are_retried_in_the_same_run() {
    let site = site_of(4, |asked| {
        (asked.earlier == 0).then(|| match asked.path.bytes().map(usize::from).sum::<usize>() % 4 {
            _ if asked.path == "/A2" => Reply::ok("").in_manner(Manner::Silent),
            0 => Reply::status(500),
            1 => Reply::status(503),
            2 => Reply::ok("").in_manner(Manner::Dropped),
            _ => Reply::ok(vec![0; 100]).in_manner(Manner::CutShort),
        })
    });
    let lab = Lab::new();
    assert_eq!(totals(&lab.json(&format!("{} --set crawl.timeout=2", crawl_line(&site)))), [4, 0, 0]);
    let blobs = lab.files("hvo-data/blobs");
    assert!(
        blobs.len() == 8 && blobs.values().all(|bytes| bytes.starts_with(b"the bytes of") && bytes.ends_with(b".mp4"))
    );
}

/// A site that answers as `fault` says until the returned flag is cleared.
fn faulty_site(articles: usize, fault: fn(&Asked) -> Option<Reply>) -> (Site, Arc<AtomicBool>) {
    let is_faulty = Arc::new(AtomicBool::new(true));
    let flag = is_faulty.clone();
    (site_of(articles, move |asked| fault(asked).filter(|_| flag.load(Ordering::Relaxed))), is_faulty)
}

fn is_after_the_third(asked: &Asked) -> bool {
    asked.path.strip_prefix("/A").is_some_and(|number| number.parse::<u32>().unwrap() > 2)
}

#[test]
fn an_outage_or_a_block_ends_the_crawl_with_its_likely_cause_and_marks_nothing() {
    type Fault = fn(&Asked) -> Option<Reply>;
    let cases: [(Fault, &str); 3] = [
        (|asked| is_after_the_third(asked).then(|| Reply::status(502).header("Retry-After", "0")), "may be down"),
        (|asked| is_after_the_third(asked).then(|| Reply::status(403)), "may be blocking you"),
        (
            |asked| is_after_the_third(asked).then(|| Reply::ok("<p>Are you a robot?").header("ETag", "\"b\"")),
            "may be blocking you",
        ),
    ];
    for (fault, cause) in cases {
        let lab = Lab::new();
        let (site, is_faulty) = faulty_site(40, fault);
        let report = lab.fails(&format!("crawl {} --delay 0.001 --json", site.url("/sitemap.xml")), 1, cause).json();
        assert_eq!(totals(&report), [3, 0, 37]);
        assert_eq!(site.times_asked("/A20"), 0);
        is_faulty.store(false, Ordering::Relaxed);
        assert_eq!(totals(&lab.json("crawl --delay 0")), [40, 0, 0]);
    }
}

#[test]
fn lasting_failures_cost_only_themselves_and_can_be_retried() {
    let (site, is_faulty) = faulty_site(40, |asked| match asked.path.strip_prefix("/A")?.parse().ok()? {
        1 => Some(Reply::status(500).header("Retry-After", "0")),
        3 => Some(Reply::ok("<h1>Log in to see this</h1>")),
        5 => Some(Reply::ok(r#"<div class="pagepolicy">"#)),
        10..30 => Some(Reply::status(404)),
        _ => None,
    });
    let lab = Lab::new();
    assert_eq!(totals(&lab.json(&crawl_line(&site))), [17, 23, 0]);
    lab.ok("status").says("20  HTTP 404").says("quality review").says("no steps found");
    assert_eq!([site.times_asked("/A1"), site.times_asked("/A10")], [5, 1]);

    is_faulty.store(false, Ordering::Relaxed);
    assert_eq!(totals(&lab.json("crawl --delay 0")), [17, 23, 0]);
    assert_eq!(totals(&lab.json("crawl --delay 0 --retry-failed")), [40, 0, 0]);
    assert_eq!(site.times_asked("/A0"), 1);
}

#[test]
fn a_crawl_that_is_killed_again_and_again_ends_as_an_unbroken_one() {
    let unbroken = Lab::new();
    let broken = Lab::new();
    let site = site_of(40, |_| None);
    let signals = [Signal::KILL, Signal::INT, Signal::KILL, Signal::TERM, Signal::KILL];
    for (round, signal) in signals.into_iter().enumerate() {
        let mut child = broken.command(&crawl_line(&site)).spawn().unwrap();
        wait_until(|| site.log().len() >= 2 + 19 * round);
        kill_process(Pid::from_child(&child), signal).ok();
        child.wait().unwrap();
    }
    assert_eq!(totals(&broken.json("crawl --delay 0")), [40, 0, 0]);
    // Without a delay, four requests are in flight.
    assert!(site.repeats().len() <= 8 * signals.len(), "{:?}", site.repeats());
    unbroken.ok(&crawl_line(&site));
    assert_eq!(broken.files("hvo-data/blobs"), unbroken.files("hvo-data/blobs"));
    assert_eq!(stored(&broken), stored(&unbroken));
}

#[test]
fn a_full_disk_stops_the_crawl_and_marks_nothing() {
    let site = site_of(6, |asked| (asked.path == "/video/A3-1.mp4").then(|| Reply::ok(vec![0xff; 3 << 20])));
    let lab = Lab::new();
    // A limit on the size of files stands in for the disk.
    crate::support::Ran::of(lab.with_small_disk(1 << 20, &crawl_line(&site)).spawn().unwrap()).says("cannot write to");
    assert_eq!(lab.json("status")["failed"], 0);
    assert_eq!(totals(&lab.json("crawl --delay 0")), [6, 0, 0]);
    assert_eq!(lab.files("hvo-data/blobs").len(), 12);
}

#[test]
fn refresh_asks_only_if_changed_and_never_loses_an_article() {
    let site = site_of(4, |asked| match (&*asked.path, asked.earlier) {
        ("/A0", 1..) if asked.headers.contains("if-none-match: \"v1\"") => Some(Reply::status(304)),
        ("/A0", _) => Some(Reply::ok(article("A0")).header("ETag", "\"v1\"")),
        ("/A1", 0) => Some(Reply::ok(article("A1").repeat(2)).header("Last-Modified", "Wed, 21 Oct 2015 07:28:00 GMT")),
        ("/A1", _) if asked.headers.contains("if-modified-since: wed, 21 oct") => Some(Reply::ok(article("Anew"))),
        ("/A2", 1..) => Some(Reply::status(404)),
        ("/A3", 1..) => Some(Reply::ok("<p>Are you a robot?")),
        _ => None,
    });
    let lab = Lab::new();
    assert_eq!(totals(&lab.json(&crawl_line(&site))), [5, 0, 0]);
    let report = lab.json("crawl --refresh --delay 0");
    assert_eq!(
        (totals(&report), report["articles_fetched"].as_u64(), report["media_fetched"].as_u64()),
        ([4, 2, 0], Some(1), Some(2))
    );
    assert_eq!(stored_ids(&lab), ["A0-1", "A1-1", "A2-1", "A3-1"]);
    assert_eq!(stored(&lab)[1]["title"], "Anew");
}

#[test]
fn reparse_rebuilds_the_procedures_from_stored_pages_without_the_network() {
    let lab = Lab::new();
    let site = site_of(3, |_| None);
    lab.ok(&crawl_line(&site));
    let before = stored(&lab);
    let asked = site.log().len();
    // As an older parser might have left it.
    lab.sql(
        "DELETE FROM procedures WHERE id != 'A0-1'; UPDATE procedures SET record = replace(record, 'A0 1.', 'junk')",
    );
    assert_eq!(totals(&lab.json("crawl --reparse")), [3, 0, 0]);
    assert_eq!((stored(&lab), site.log().len()), (before, asked));

    lab.sql("UPDATE _sqlx_migrations SET version = 99");
    lab.fails("status", 1, "has format 99");
}
