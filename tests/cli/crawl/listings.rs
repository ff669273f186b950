//! Where a crawl starts, and what it follows.

use super::{crawl_line, site_of, stored_ids, totals};
use crate::support::site::{Reply, Site, article, fixture, sitemap};
use crate::support::{Lab, gzip};

#[test]
fn indexes_gzip_and_a_file_of_addresses_lead_to_each_article_once() {
    let site = site_of(2, |asked| match &*asked.path {
        "/index.xml" => {
            Some(Reply::ok(sitemap(["/index.xml", "/sitemap.xml", "/more.xml.gz"]).replace("urlset", "sitemapindex")))
        }
        "/more.xml.gz" => {
            Some(Reply::ok(gzip(sitemap(["/A1#steps", "/%412", "/A2", "/Aé 100%25", "/gone"]).as_bytes())))
        }
        _ => None,
    });
    let lab = Lab::new();
    lab.write("starts.txt", format!("\u{feff}# mine\r\n{}\r\n\r\n {} \r\n", site.url("/index.xml"), site.url("/A9")));
    assert_eq!(totals(&lab.json("crawl starts.txt --delay 0")), [5, 1, 0]);
    assert_eq!(stored_ids(&lab), ["A0-1", "A1-1", "A2-1", "A9-1", "Aé-100%-1"]);
    assert_eq!(site.times_asked("/video/Aé 100%-1.mp4"), 1);

    let asked = site.log().len();
    lab.ok("crawl starts.txt --delay 0");
    assert_eq!((site.log().len(), site.repeats()), (asked, vec![]));
}

fn category(articles: &[&str], subcategories: &[&str], pages: &[u32]) -> Option<Reply> {
    let articles: String =
        articles.iter().map(|name| format!(r#"<div class="responsive_thumb"><a href="/{name}"></a></div>"#)).collect();
    let below: String =
        subcategories.iter().map(|name| format!(r#"<a class="cat_link" href="/หมวดหมู่:{name}"></a>"#)).collect();
    let pages: String = pages.iter().map(|number| format!(r#"<li><a href="?pg={number}"></a></li>"#)).collect();
    let page = format!(
        r#"<a href="/Amenu"></a><div id="cat_all">{articles}</div><div id="subcats">{below}</div><div id="large_pagination"><ul>{pages}</ul></div>"#
    );
    Some(Reply::ok(page))
}

#[test]
fn categories_are_paged_and_nested_in_any_language_and_their_cycles_end() {
    let site = site_of(0, |asked| match asked.path.strip_prefix("/หมวดหมู่:")? {
        "Food" => category(&["A0", "wikiHow:Login-only"], &["Soup", "Bread", "Broken"], &[2]),
        "Food?pg=2" => category(&["A1"], &["Soup"], &[1, 3]),
        "Soup" => category(&["A2", "A0"], &["Food", "Bread"], &[]),
        "Bread" => category(&["A3"], &["Soup"], &[]),
        "Broken" => Some(Reply::ok("<div id=cat_all><div class=responsive_thumb><a>")),
        // Past its end, the category goes on linking to a next page.
        other => category(&[], &[], &[other.rsplit('=').next()?.parse::<u32>().ok()? + 1]),
    });
    let lab = Lab::new();
    assert_eq!(totals(&lab.json(&format!("crawl {} --delay 0", site.url("/หมวดหมู่:Food")))), [4, 1, 0]);
    assert_eq!(stored_ids(&lab), ["A0-1", "A1-1", "A2-1", "A3-1"]);
    assert_eq!(
        (site.repeats(), site.times_asked("/หมวดหมู่:Food?pg=4"), site.times_asked("/หมวดหมู่:Food?pg=1")),
        (vec![], 0, 0)
    );
}

#[test]
fn an_article_is_stored_once_under_the_address_that_it_ends_at() {
    let site = site_of(0, |asked| match &*asked.path {
        "/sitemap.xml" => Some(Reply::ok(sitemap(["/old", "/older", "/A1", "/A-b", "/A b", "/loop", "/far/0"]))),
        "/old" => Some(Reply::redirect("/A0")),
        "/older" => Some(Reply::redirect("/A1")),
        "/A b" | "/A-b" => {
            Some(Reply::ok(format!(r#"<link rel="canonical" href="https://howto.example/A-b">{}"#, article("A-b"))))
        }
        "/loop" => Some(Reply::redirect("/loop2")),
        "/loop2" => Some(Reply::redirect("/loop")),
        "/video/A0-1.mp4" => Some(Reply::redirect("/video/moved.mp4")),
        path => Some(Reply::redirect(&format!("/far/{}", path.strip_prefix("/far/")?.parse::<u32>().ok()? + 1))),
    });
    let lab = Lab::new();
    let report = lab.json(&crawl_line(&site));
    assert_eq!((totals(&report), report["media_fetched"].as_u64()), ([3, 2, 0], Some(6)));
    assert_eq!(
        (stored_ids(&lab), site.repeats()),
        (["A-b-1", "A0-1", "A1-1"].map(String::from).into(), vec!["/loop".into()])
    );
    lab.ok("status").says("redirects in a loop").says("redirects over the limit of 10");
}

#[test]
fn a_limit_stops_after_so_many_articles_and_a_bare_crawl_finishes_the_rest() {
    let lab = Lab::new();
    let site = site_of(9, |asked| (asked.path == "/A1").then(|| Reply::status(404)));
    let report = lab.json(&format!("{} --limit 3 --collection mine", crawl_line(&site)));
    assert_eq!((totals(&report), report["media_fetched"].as_u64()), ([3, 1, 5], Some(6)));
    assert_eq!(totals(&lab.json("crawl --delay 0")), [8, 1, 0]);
    assert_eq!((lab.json("status")["collections"]["mine"].as_u64(), site.repeats()), (Some(8), vec![]));
}

#[test]
fn only_what_a_dataset_can_use_is_fetched_and_a_change_of_mind_repeats_nothing() {
    let lab = Lab::new();
    let site = Site::serve(fixture);
    let asked_for =
        |word: &str| site.paths().iter().filter(|path| path.contains(word) && path.contains("Step")).count();
    let report = lab.json(&format!("{} --require video --category food-and-entertaining", crawl_line(&site)));
    assert_eq!([&report["procedures"], &report["media_not_needed"]], [17, 3]);
    assert_eq!([asked_for("Boil an Egg"), asked_for("Orange"), asked_for("Plant a Bean")], [5, 0, 0]);

    assert_eq!(lab.json(&crawl_line(&site))["procedures"], 42);
    assert_eq!([asked_for("Orange"), asked_for("Plant a Bean"), asked_for("Pencil")], [3, 5, 0]);
    assert_eq!(site.repeats(), [""; 0]);
}

#[test]
fn oversized_and_overnested_answers_are_refused_and_the_crawl_goes_on() {
    let bomb = gzip(&vec![b' '; 51 << 20]);
    let site = site_of(5, move |asked| match &*asked.path {
        "/A0" => Some(Reply::ok(bomb.clone())),
        "/A1" => Some(Reply::ok(bomb.clone()).header("Content-Encoding", "gzip")),
        "/A2" => Some(Reply::ok("<div>".repeat(100_000))),
        "/A3" => Some(Reply::ok(sitemap(["/deep/1"]))),
        path => Some(Reply::ok(sitemap([format!("/deep/{}", path.strip_prefix("/deep/")?.parse::<u32>().ok()? + 1)]))),
    });
    let lab = Lab::new();
    assert_eq!(totals(&lab.json(&crawl_line(&site))), [1, 4, 0]);
    let status = lab.ok("status --failed").says("/A0: it unzips to over the limit").says("/A1: it is over the limit");
    status.says("/A2: the page nests over the limit").says("/deep/31: it is a listing nested over the limit");
}
