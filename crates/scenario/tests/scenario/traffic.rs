use dfsim_core::{Kind, Stream, Traffic};
use dfsim_scenario::{Error, Scenario};
use serde_json::{Value, json};

use crate::{BATCH, assert_tells, set};

/// The seconds and rates that a file gives, with more keys beside `csv`.
fn read(text: &str, keys: &str) -> Result<Vec<(f64, f64)>, Error> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("t.csv"), text).unwrap();
    let scenario = Scenario::parse(BATCH, "job.toml", dir.path())?;
    let job = scenario.with(&set(&[&format!("step.Read.rate={{ csv = 't.csv'{keys} }}")]))?.job()?;
    let Kind::Stream(Stream { traffic: Traffic::Steps(steps), .. }) = &job.steps[0].kind else { panic!("{job:?}") };
    Ok(steps.iter().map(|(at, rate)| (at.0, *rate)).collect())
}

#[test]
fn every_export_of_one_series_reads_the_same() {
    let exports = [
        "0,1000\n1800,3000.5\n",
        "Traffic, last week\n\nat,rate\n0,1000\n\n1800,3000.5\nTotal,4000.5\n",
        "\u{feff}sep=;\r\nAt;Rate\r\n0;1000,0\r\n1800;3.000,5\r\n",
        "minutes|rate\n0|1K\n30|3 000.5\n",
        "rate\ttime\n3000.5\t2026-03-01T01:30:00+01:00\n1000\t2026-03-01T00:00:00.000Z\n",
        ",time,rate\n0,2026-03-01 00:00,\"1,000\"\n1,2026-03-01 00:15,\n2,2026-03-01 00:30,\"3,000.5\"\n",
        "Time,Value\n1772323200000,1000\n1772325000000,3000.5\n",
        "Time,Value\n3/1/2026 11:45 PM,1000\n3/2/2026 12:15 AM,3000.5\n",
        "Zeit;Wert\n01.03.2026 23:45;1000\n02.03.2026 00:15;3000,5\n",
        "Date,Time,Rate\n2026-03-01,23:45,1000\n2026-03-02,00:15,3000.5\n",
        "at,rate\n09:00,1000\n09:30,3000.5\n",
        "at,rate\n12:45 AM,1000\n1:15 am,3000.5\n",
        "at,rate\n11:30AM,1000\n12 PM,3000.5\n",
        "Day,Hour,Rate\n2026-03-01,11:30 AM,1000\n2026-03-01,12 PM,3000.5\n",
        "time,messages per minute\n0,60000\n1800,180030\n",
        "time,Requests (msgs/5min)\n0,300000\n1800,900150\n",
        "time,eventsPerHour\n0,3600000\n1800,10801800\n",
        "time,Events/s (thousands)\n0,1\n1800,3.0005\n",
        "Orders a minute\ntime,orders\n0900,60000\n0930,180030\n",
        "time,topics/d-events\n2026-11-01 01:45 PDT,1000\n2026-11-01 01:15 PST,3000.5\n",
        "time,RPM\n0,60000\n1800,180030\n",
        "time,rate\n0,60000/min\n1800,180030/min\n",
        "at,rate\n0 s,1000/s\n30 min,3000.5/s\n",
        "TimeSeries ID,abc\nproject_id,123\nSun Mar 01 2026 00:00:00 GMT+0100 (Central European Time),1000\n\
         Sun Mar 01 2026 00:30:00 GMT+0100 (Central European Time),3000.5\n",
    ];
    for text in exports {
        assert_eq!(read(text, "").expect(text), [(0.0, 1000.0), (1800.0, 3000.5)], "{text}");
    }
}

#[test]
fn a_column_and_its_unit_can_be_chosen() {
    assert_eq!(read("at,acked,Sent\n0,1,120\n", ", column = 'sent', per = '1 min'").unwrap(), [(0.0, 2.0)]);
}

#[test]
fn what_could_be_read_two_ways_is_refused_with_its_line() {
    let cases = [
        ("at,acked,sent\n0,1,2\n", "several columns could be the rate: acked, sent"),
        ("at;rate\n0;1.500\n60;2.500\n", "line 2: `1.500` can be read in two ways"),
        ("at,rate\n0,1,000\n60,3,000\n", "line 2"),
        ("at,rate\n0,900\n\n60,3,000\n", "line 4"),
        ("day,rate\n01/02/2026,1\n02/02/2026,1\n", "two ways"),
        ("day,rate\n01/01/2026 00:00,1\n02/01/2026 00:00,1\n03/01/2026 00:00,1\n", "month_first"),
        ("at,message count\n0,1\n3600,1\n", "per = "),
        ("at,Daily peak\n0,1\n3600,1\n", "per = "),
        ("at,messages (1m)\n0,1\n3600,1\n", "per = "),
        ("at,MB/s\n0,1\n3600,1\n", "is of bytes"),
        ("at,rate\n0,1/s\n60,1/min\n", "line 3 has another unit"),
        ("at,rate\n0,1\n0,2\n", "lines 2 and 3"),
        ("at,rate\n0,1\n60,lots\n", "line 3: `lots`"),
        ("at,rate\n0,lots\n60,1\n", "line 2: `lots`"),
        ("at,rate\n0,-1\n", "negative"),
        ("at,rate\n46082.5,1\n46082.75,1\n", "spreadsheet"),
        ("<html>Sign in</html>", "no row with a time and a rate"),
    ];
    for (text, expected) in cases {
        assert_tells(read(text, ""), expected);
    }
}

#[test]
fn a_key_settles_what_reads_two_ways() {
    let dates = "day,count\n01/01/2026,86400\n02/01/2026,0\n";
    let read = |order| read(dates, &format!(", per = '1 day', dates = '{order}'")).unwrap();
    assert_eq!(
        [read("day_first"), read("month_first")],
        [86_400.0, 31.0 * 86_400.0].map(|next| [(0.0, 1.0), (next, 0.0)])
    );
}

#[test]
fn dates_need_no_marks() {
    assert_eq!(read("20261031,1\n20261101,2\n", "").unwrap(), [(0.0, 1.0), (86_400.0, 2.0)]);
}

#[test]
fn clock_times_run_on_past_midnight() {
    for text in ["22:00,1\n23:00,2\n00:00,3\n", "12 AM,3\n11 PM,2\n10 PM,1\n"] {
        assert_eq!(read(text, "").unwrap(), [(0.0, 1.0), (3600.0, 2.0), (7200.0, 3.0)], "{text}");
    }
}

/// A series of one value an hour from 09:00, newest first.
fn series(metric: &str, kind: &str, label: (&str, &str), values: &[Option<u64>]) -> Value {
    let time = |hour: usize, rest| format!("2026-11-27T{:02}:00:00{rest}Z", 9 + hour);
    let point = |(hour, value): (usize, &Option<u64>)| {
        let interval = json!({ "startTime": time(hour, ".001"), "endTime": time(hour + 1, "") });
        Some(json!({ "interval": interval, "value": { "int64Value": value.as_ref()?.to_string() } }))
    };
    let points: Vec<_> = values.iter().enumerate().rev().filter_map(point).collect();
    json!({ "metric": { "type": metric, "labels": { label.0: label.1 } }, "metricKind": kind, "points": points })
}

#[test]
fn cloud_monitoring_gives_counts_that_add_up_and_running_totals() {
    let sent =
        |label, values: &[_]| series("pubsub.googleapis.com/subscription/sent_message_count", "DELTA", label, values);
    let reply = |series: &[Value]| json!({ "timeSeries": series }).to_string();
    let (pull, push) = (("delivery_type", "pull"), ("delivery_type", "push"));
    let pages = json!({ "timeSeries": [sent(pull, &[None, None, Some(7200)])], "nextPageToken": "more" }).to_string();
    let whole = pages.clone() + &reply(&[sent(pull, &[Some(3600)]), sent(push, &[Some(7200)])]);
    assert_eq!(read(&whole, "").unwrap(), [(0.0, 3.0), (3600.0, 0.0), (7200.0, 2.0)]);
    assert_tells(read(&pages, ""), "points are missing");

    let total = |name, values: [u64; 3]| {
        series("dataflow.googleapis.com/job/element_count", "GAUGE", ("pcollection", name), &values.map(Some))
    };
    let totals = reply(&[total("Read", [500, 4100, 11_300]), total("Parse", [1, 2, 3])]);
    assert_eq!(read(&totals, ", column = 'read'").unwrap(), [(0.0, 1.0), (3600.0, 2.0)]);
    assert_tells(read(&totals, ""), "several series could be the traffic: Parse, Read");
    let backlog = series("pubsub.googleapis.com/subscription/num_undelivered_messages", "GAUGE", pull, &[Some(1); 2]);
    assert_tells(read(&reply(&[backlog]), ""), "does not count elements");
    assert_tells(read("{}", ""), "holds no points");
    assert_tells(read(r#"{"error": {"code": 403}}"#, ""), "no reply of Cloud Monitoring");
}
