use crate::imported;
use crate::proto::*;

const READ: &str = "Read/Read/Process";

fn read() -> Transform {
    text_read("Read", "gs://bucket/*.txt")
}

pub(crate) fn word_count() -> Vec<u8> {
    let sum = vec![primitive("group_by_key", "Sum/GroupByKey", &["Split"]), par_do("Sum/Combine", "Sum/GroupByKey")];
    let parts = vec![
        primitive("impulse", "Write/WriteImpl/Once", &[]),
        primitive("group_by_key", "Write/WriteImpl/GroupByKey", &["Sum/Combine"]),
        par_do("Write/WriteImpl/WriteBundles", "Write/WriteImpl/GroupByKey")
            .side_input("Write/WriteImpl/Once", "iterable")
            .shows("shards", int(5, 3)),
    ];
    let write = composite("", "Write", vec![composite("", "Write/WriteImpl", parts)]);
    let read = text_read("Read", "gs://bucket/*.gz?token=secret.gz");
    pipeline(&[read, par_do("Split", READ), composite("combine_per_key", "Sum", sum), write], &[])
}

#[test]
fn composites_become_one_step_each() {
    let job = imported(&[&word_count()]);
    assert_eq!(job.steps(), ["Read", "Split", "Sum", "Write"]);
    assert_eq!(
        ["Read", "Sum", "Write"].map(|step| job.text(&format!("step.{step}.kind"))),
        ["read", "combine", "write"]
    );
    assert_eq!(
        [job.text("step.Read.format"), job.text("step.Write.shards"), job.text("job.sdk")],
        ["gzip", "3", "python"]
    );
    assert!(job.run.outcome.works() && !job.imported.scenario.contains("secret"));
}

#[test]
fn each_guess_is_marked_and_listed() {
    let job = imported(&[&word_count()]);
    assert!(job.is_guess("step.Split.cpu") && job.is_guess("step.Read.elements") && !job.is_guess("step.Write.shards"));
    assert_eq!(job.imported.scenario.matches("# GUESS").count(), job.scenario.guessed().len());
}

#[test]
fn a_users_composite_is_opened() {
    let parts = vec![
        par_do("WriteImpl of mine/Key", READ),
        primitive("group_by_key", "WriteImpl of mine/WriteImpl", &["WriteImpl of mine/Key"]),
    ];
    let job = imported(&[&pipeline(&[read(), composite("", "WriteImpl of mine", parts).class("mine.Mine")], &[])]);
    assert_eq!(job.steps(), ["Read", "WriteImpl of mine/Key", "WriteImpl of mine/WriteImpl"]);
}

#[test]
fn a_join_keeps_both_inputs() {
    let parts = vec![
        primitive("flatten", "Join/CoGroupByKeyImpl/Flatten", &[READ, "Users/Read/Process"]),
        primitive("group_by_key", "Join/CoGroupByKeyImpl/GroupByKey", &["Join/CoGroupByKeyImpl/Flatten"]),
    ];
    let join = composite("", "Join", vec![composite("", "Join/CoGroupByKeyImpl", parts)]);
    let job = imported(&[&pipeline(&[read(), text_read("Users", "users"), join], &[])]);
    assert_eq!(job.text("step.Join.kind"), "group_by_key");
    assert_eq!(job.list("step.Join.input"), ["Read".into(), "Users".into()]);
    let kind = &job.scenario.job().unwrap().steps[2].kind;
    assert!(matches!(kind, dfsim_core::Kind::GroupByKey { collects: true, .. }), "in Python it holds a key's values");
}

#[test]
fn state_side_inputs_hints_and_batches_carry_over() {
    let steps = [
        read(),
        text_read("Rates", "rates"),
        par_do("Look", READ).side_input("Rates/Read/Process", "multimap").with(field(7, "big")),
        par_do("Dedupe", "Look").payload(entry(4, "seen", "")),
        composite("group_into_batches_with_sharded_key", "Batch", vec![par_do("Batch/Inner", "Dedupe")])
            .payload(int(1, 500)),
    ];
    let big = entry(5, "big", entry(7, "beam:resources:min_ram_bytes:v1", "30000000000"));
    let job = imported(&[&pipeline(&steps, &[big])]);
    assert_eq!(
        [job.text("step.Look.side_inputs.0.from"), job.text("step.Look.side_inputs.0.view")],
        ["Rates", "multimap"]
    );
    assert_eq!(job.number("step.Look.resource_hints.min_ram"), 30e9);
    assert!(job.fuses("Read", "Look") && !job.fuses("Look", "Dedupe"));
    assert_eq!([job.text("step.Batch.batch_size"), job.text("step.Batch.sharded")], ["500", "true"]);
}

#[test]
fn an_unbounded_source_streams_through_its_windows() {
    let steps = [primitive("pubsub_read", "Events", &[]), primitive("group_by_key", "Group", &["Events"])];
    let sliding = [field(1, int(1, 300)), field(3, int(1, 60))].concat();
    let window_fn = field(1, [field(1, "beam:window_fn:sliding_windows:v1"), field(3, sliding)].concat());
    let more = [entry(2, "Events", [int(3, 1), field(4, "w")].concat()), entry(3, "w", window_fn)];
    let job = imported(&[&pipeline(&steps, &more)]);
    assert!(job.run.streaming.is_some() && job.is_guess("step.Events.rate"));
    assert_eq!([job.number("step.Group.window.size"), job.number("step.Group.window.every")], [300.0, 60.0]);
}

#[test]
fn the_outputs_of_one_step_share_its_elements() {
    let split = par_do("Split", READ).with(entry(4, "bad", "rejected"));
    let job = imported(&[&pipeline(&[read(), split, par_do("Keep", "Split"), par_do("Log", "rejected")], &[])]);
    let taken = |name: &str| job.run.steps.iter().find(|step| step.name == name).unwrap().elements_in;
    assert_eq!(taken("Keep") + taken("Log"), taken("Split"));
    assert!(job.is_guess("step.Split[bad].fanout"));
}

#[test]
fn labels_stay_as_they_are() {
    let labels = ["Größe 東京", "a.b.cpu", "say \"hi\" \\ 'there'", "x\n[job]\u{7f}", "a/b # c"];
    let inputs = [READ].into_iter().chain(labels);
    let steps: Vec<_> =
        [read()].into_iter().chain(labels.iter().zip(inputs).map(|(it, input)| par_do(it, input))).collect();
    assert_eq!(imported(&[&pipeline(&steps, &[])]).steps()[1..], labels);
}

#[test]
fn the_three_forms_give_the_same_scenario() {
    let binary =
        pipeline(&[primitive("read", "In", &[]), primitive("pardo", "Do", &["In"]).payload(entry(4, "s", ""))], &[]);
    let json = r#"{"components": {"coders": {"c": {}}, "transforms": {
        "In": {"uniqueName": "In", "spec": {"urn": "beam:transform:read:v1"}, "outputs": {"None": "In"}},
        "Do": {"unique_name": "Do", "spec": {"urn": "beam:transform:pardo:v1", "payload": "IgUKAXMSAA=="},
               "inputs": {"0": "In"}, "outputs": {"None": "Do"}}}}, "rootTransformIds": ["In", "Do"]}"#;
    let text = r#"# Go prints angle brackets.
        components: < coders { key: "c" value { future { a: [1, 2] b: "}\"{" } } }
          transforms { key: "In" value { unique_name: 'I' 'n' spec { urn: "beam:transform:read:v1" } outputs { key: "None" value: "In" } } }
          transforms { key: "Do" value { unique_name: "Do" spec { urn: "beam:transform:pardo:v1" payload: "\"\005\n\001s\022\000" }
            inputs { key: "0", value: "In" } outputs { key: "None" value: "Do" } } } >
        root_transform_ids: ["In", "Do"] requirements: "new""#;
    let utf16: Vec<_> = format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = imported(&[&binary]);
    assert!(expected.is_guess("step.Do.keys.count"));
    for form in [json.as_bytes(), text.as_bytes(), &utf16] {
        assert_eq!(imported(&[form]).imported.scenario, expected.imported.scenario);
    }
}

#[test]
fn a_write_says_where_it_goes() {
    let writing = |class: &str, part: &str| {
        let write = composite("", "Write", vec![par_do(&format!("Write/{part}"), READ)]).class(class);
        let job = imported(&[&pipeline(&[read(), write], &[])]);
        job.text("step.Write.sink") + &job.text("step.Write.format")
    };
    let bigquery = "apache_beam.io.gcp.bigquery.WriteToBigQuery";
    assert_eq!(writing(bigquery, "_StreamToBigQuery/StreamInsertRows"), "bigquery_streaming_inserts");
    assert_eq!(writing(bigquery, "BigQueryBatchFileLoads/WriteRecordsToFile"), "bigquery_file_loads");
    assert_eq!(writing("apache_beam.io.parquetio.WriteToParquet", "WriteBundles"), "parquet");
}

#[test]
fn opening_files_is_no_second_source() {
    let matching = vec![primitive("impulse", "Match/Impulse", &[]), par_do("Match/MatchAll", "Match/Impulse")];
    let steps = [
        composite("", "Match", matching).class("apache_beam.io.fileio.MatchFiles"),
        composite("", "Open", vec![par_do("Open/Fn", "Match/MatchAll")]).class("apache_beam.io.fileio.ReadMatches"),
        par_do("Parse", "Open/Fn"),
    ];
    let job = imported(&[&pipeline(&steps, &[])]);
    assert_eq!(["Match", "Open", "Parse"].map(|step| job.text(&format!("step.{step}.kind"))), ["read", "", ""]);
    assert!(job.is_guess("step.Match.elements") && job.is_guess("step.Parse.fanout"));
}
