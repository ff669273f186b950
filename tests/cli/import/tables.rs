//! Steps as CSV, TSV and xlsx.

use std::io::Write;

use hvo_core::random::Rng;
use serde_json::json;

use super::parsed;
use crate::support::{Lab, column};

pub const CLEAN: &str = "\
procedure,section,step,headline,text,video,start,end,split
Tea,Hot,2,Pour,\"Slowly, \"\"hot\"\"\nwater\",tea.mp4,65.5,,train
Toast,,1,Slice,,,,,
Tea,Hot,1,Boil,=1+1,tea.mp4,0,65.5,train
Tea,Hot,10,Drink,,tea.mp4,90,,
";

#[test]
fn rows_become_procedures_wherever_they_stand() {
    let lab = Lab::new();
    lab.write("clean.csv", CLEAN);
    let steps = json!([
        {"headline": "Boil", "text": "=1+1", "video": "tea.mp4", "start": 0.0, "end": 65.5},
        {"headline": "Pour", "text": "Slowly, \"hot\"\nwater", "video": "tea.mp4", "start": 65.5},
        {"headline": "Drink", "video": "tea.mp4", "start": 90.0},
    ]);
    let tea =
        json!({"id": "Tea/Hot", "title": "Tea", "group": "Tea", "section": "Hot", "split": "train", "steps": steps});
    assert_eq!(
        parsed(&lab, "clean.csv"),
        [json!({"id": "Toast", "title": "Toast", "group": "Toast", "steps": [{"headline": "Slice"}]}), tea]
    );
}

#[test]
fn a_table_as_people_save_it_reads_like_a_clean_one() {
    let lab = Lab::new();
    let mut rng = Rng::new(2);
    lab.write("clean.csv", CLEAN);
    let clean = parsed(&lab, "clean.csv");
    let rows: Vec<csv::StringRecord> =
        csv::ReaderBuilder::new().has_headers(false).from_reader(CLEAN.as_bytes()).records().flatten().collect();
    for _ in 0..25 {
        let mut pick = |choices: &[&'static str]| choices[rng.below(choices.len())];
        let delimiter = pick(&[",", ";", "\t"]);
        let newline = pick(&["\n", "\r\n"]);
        let time = pick(&["65.5", "1:05.5", "0:01:05,500", "65,5"]);
        let name = pick(&["t.csv", "t.TSV", "t.txt"]);
        let start = pick(&["start", " START ", "Start (s)", "Begin"]);
        let mut text = format!("{}{}", pick(&["", "\u{feff}"]), pick(&["", "My steps\n\n", "sep=;\n"]));
        for row in &rows {
            let cells = row.iter().map(|cell| {
                if cell == "start" { start.into() } else { cell.replace("65.5", time).replace('"', "\"\"") }
            });
            text += &cells.map(|cell| format!("\"{cell}\"")).collect::<Vec<_>>().join(delimiter);
            text += &format!("{}\n{}", pick(&["", delimiter]), pick(&["", "\n", "\n\n"]));
        }
        lab.write(name, text.replace('\n', newline));
        assert_eq!(
            parsed(&lab, &format!("{name} {}", if start == "Begin" { "--column start=Begin" } else { "" })),
            clean,
            "{text}"
        );
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    let lab = Lab::new();
    for (rows, cause) in [
        (&b"a,1,x,\r\n\r\na,1,y,"[..], "line 4: rejected: the procedure \"a\": step 1 is repeated"),
        (b"a,1,\"two\nlines\",\na,2,y,soon", "line 4: rejected: the procedure \"a\": \"soon\" is not a time"),
        (b"a,1,x,\"1,250\"", "is ambiguous: write 1250 or 1.250"),
        (b"a,1,salt, pepper,3", "line 2: rejected: the procedure \"a\": the row has more cells than the header"),
        (b"a,1,x,\na,,y,", "only some of its rows have a step number"),
        (b",1,x,", "line 2: rejected: the row names no procedure"),
        (b"a,1,x,\na,2,\"open,\nb,1,y,", "the row at line 3 has a quotation mark that is never closed"),
        (b"a,1,caf\xe9,", "line 2 is not UTF-8 text"),
    ] {
        lab.write("t.csv", [b"procedure,step,text,start\n", rows].concat());
        lab.fails("parse t.csv", 1, cause);
    }
    lab.write("t.csv", "Recipe;Text\na;b\n");
    lab.fails(
        "parse t.csv",
        1,
        "its columns are [\"Recipe\", \"Text\"]. Say which it is with --column procedure=HEADER",
    );
    lab.fails("parse t.csv --column procedure=recipe --column start=Begin", 1, "no column \"Begin\" to take as start");
}

#[test]
fn a_workbook_has_its_times_and_numbers_as_they_are_shown() {
    let text = |cell: &str, text: &str| format!(r#"<c r="{cell}" t="inlineStr"><is><t>{text}</t></is></c>"#);
    let rows = [
        format!(r#"<row r="1">{}</row>"#, text("B1", "Our steps")),
        format!(r#"<row r="3">{}{}{}</row>"#, text("B3", "Procedure"), text("C3", "Text"), text("D3", "Start")),
        format!(r#"<row r="4"><c r="B4"><v>7</v></c>{}<c r="D4"><v>1.5</v></c></row>"#, text("C4", "Mix")),
        format!(
            r#"<row r="6"><c r="B6"><v>7.0</v></c>{}<c r="D6" s="1"><v>{}</v></c></row>"#,
            text("C6", "Bake"),
            65.5 / 86_400.0
        ),
        format!(r#"<row r="7">{}<c r="D7" s="2"><v>{}</v></c></row>"#, text("C7", "Cool"), 130.0 / 1_440.0),
        format!(r#"<row r="1048576">{}</row>"#, text("XFD1048576", "stray")),
    ];
    let link = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>"#)
    };
    let lab = Lab::new();
    let mut workbook = zip::ZipWriter::new(std::fs::File::create(lab.path("t.xlsx")).unwrap());
    for (name, xml) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        (
            "xl/workbook.xml",
            r#"<workbook xmlns:r="r"><sheets><sheet name="S" sheetId="1" r:id="r1"/></sheets></workbook>"#.into(),
        ),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/s.xml")),
        // Format 47 is mm:ss.0, and 20 is the h:mm that Excel gives to a typed 2:10.
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="47"/><xf numFmtId="20"/></cellXfs></styleSheet>"#
                .into(),
        ),
        (
            "xl/worksheets/s.xml",
            format!(
                r#"<worksheet><sheetData>{}</sheetData><mergeCells><mergeCell ref="B6:B7"/></mergeCells></worksheet>"#,
                rows.concat()
            ),
        ),
    ] {
        workbook.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        workbook.write_all(xml.as_bytes()).unwrap();
    }
    workbook.finish().unwrap();
    let steps =
        json!([{"text": "Mix", "start": 1.5}, {"text": "Bake", "start": 65.5}, {"text": "Cool", "start": 130.0}]);
    assert_eq!(parsed(&lab, "t.xlsx"), [json!({"id": "7", "title": "7", "group": "7", "steps": steps})]);

    lab.write("not.xlsx", CLEAN);
    lab.fails("parse not.xlsx", 1, "not an xlsx workbook");
}

#[test]
fn exponents_and_either_form_of_an_accent_read_like_plain_ones() {
    let lab = Lab::new();
    lab.write("a.csv", "procedure,text,video,start\nCaf\u{e9},Grind.,a.mp4,4E+00\nCafe\u{301},Pour.,a.mp4,3.15e1\n");
    assert_eq!(column(&lab.ok("parse a.csv").records()[0]["steps"], "start"), json!([4.0, 31.5]));
}

#[test]
fn times_are_read_in_their_unit_and_as_programs_write_them() {
    let lab = Lab::new();
    for (header, written, flags) in [
        ("Start (ms)", "90500", ""),
        ("start_time", "1m30.5s", ""),
        ("start [min]", "1:30.5", ""),
        ("start", "12:01:30.5 AM", ""),
        ("start_frame", "2715", "--fps 30"),
        ("Start TC", "00:01:30:15", "--fps 30"),
    ] {
        lab.write("t.csv", format!("procedure,text,{header}\nTea,Boil,{written}\n"));
        assert_eq!(parsed(&lab, &format!("t.csv {flags}"))[0]["steps"][0]["start"], 90.5, "{header}");
        if !flags.is_empty() {
            lab.fails("parse t.csv", 1, "--fps");
        }
    }
    for written in ["24:30:00", "1:30:00 AM"] {
        lab.write("t.csv", format!("procedure,text,start\nTea,Boil,{written}\n"));
        lab.fails("parse t.csv", 1, "hours and minutes");
    }
}

#[test]
fn every_layout_gives_the_steps_in_their_order() {
    let lab = Lab::new();
    for table in [
        "procedure,step,text\nTea,1.9,a\nTea,1.10,b\nTea,2,c",
        "procedure,step,text\nTea,1.25,a\nTea,1.5,b\nTea,2,c",
        "procedure,step,text\nTea,2b,c\nTea,1,a\nTea,2a,b",
        "procedure,text\nTea,a\n,b\n,c",
        "procedure,text,video,start\nTea,a,t.mp4,0\nTea,c,t.mp4,8\nTea,b,t.mp4,4",
        "storyid,sentence2,sentence1,sentence3,sentence4\nTea,b,a,c,",
        "procedure,steps\nTea,['a' \"b\" 'c']",
        "procedure,text\nTea,\"a\nb\nc\"",
    ] {
        lab.write("t.csv", table);
        assert_eq!(column(&parsed(&lab, "t.csv")[0]["steps"], "text"), json!(["a", "b", "c"]), "{table}");
    }
    lab.write("t.csv", "procedure,step,text\nTea,2,c\nTea,1.10,b\nTea,1.9,a");
    lab.fails("parse t.csv", 1, "may be a decimal or a sub-step");
}
