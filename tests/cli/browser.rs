//! The reports in a real browser: `cargo test --test cli -- --ignored`, with `chromium` on the path.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::{BATCH, STREAMING, Scratch, assert_has};

const NAME: &str = r#"</script><img src=x onerror=\"document.title='broken'\">"#;

/// Opens the report that `line` writes, in a frame of this width, and gives what `probe.js` finds there.
fn probe(scenario: &str, line: &str, width: u32) -> Value {
    let scratch = Scratch::new(&format!("name = \"{NAME}\"\n{}", scenario.replace("Work", NAME)));
    scratch.exits(&format!("{line} job.toml --out out"), 0);
    let report = json!(scratch.read("out/report.html")).to_string().replace('<', "\\u003c");
    let script = include_str!("probe.js");
    let page = format!("<meta charset=utf-8><body><script>{script}\nprobe({report}, {width})</script>");
    fs::write(scratch.path("probe.html"), page).unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--window-size=1300,900"]);
    // Chromium refuses to start as root with its sandbox on.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&fs::metadata(scratch.path("probe.html")).unwrap()) == 0 {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", scratch.path("profile").display())).arg(scratch.path("probe.html"));
    let dom = String::from_utf8(chromium.output().expect("`chromium` is on the path").stdout).unwrap();
    let found = dom.split_once("<xmp>").and_then(|(_, rest)| rest.split_once("</xmp>"));
    serde_json::from_str(found.expect("the probe ran").0).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn reports_work_on_a_desk_and_on_a_phone() {
    let cases = [
        (BATCH, "run", 375, "Succeeds", "Time since submission: "),
        (STREAMING, "run", 1200, "Keeps up", "Arriving: 6,000/s"),
        (BATCH, "sweep", 1200, "Cheapest", "n1-highmem-4: "),
        (STREAMING, "sweep", 375, "Cheapest", "Harness threads per VM: "),
        (STREAMING, "fleet", 375, "The fleet", "Time since"),
        (BATCH, "forecast --growth 5%/month", 1200, "At 5%", "Month"),
    ];
    for (scenario, command, width, verdict, tip) in cases {
        let found = probe(scenario, command, width);
        assert_has(found["verdict"].as_str().unwrap(), &[verdict]);
        assert_has(found["tips"][0].as_str().unwrap(), &[tip]);
        assert!(found["tips"].as_array().unwrap().iter().all(|tip| tip != ""), "{found}");
        let title = if command == "fleet" { "dfsim fleet".into() } else { NAME.replace('\\', "") };
        assert!(found["title"].as_str().unwrap().starts_with(&title), "{found}");
        assert_eq!(found["toggled"], json!([true, false, true]));
        assert!(found["smallest_text_px"].as_f64().unwrap() >= 8.5, "{found}");
        for fault in ["errors", "loaded", "overflow_px", "clipped_labels"] {
            assert!(found[fault] == 0 || found[fault] == json!([]), "{command}, {fault}: {}", found[fault]);
        }
    }
}
