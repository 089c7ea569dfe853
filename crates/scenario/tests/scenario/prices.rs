use dfsim_core::Job;
use dfsim_scenario::{Error, Scenario};
use serde_json::{Value, json};

use crate::{BATCH, STREAM, assert_refused, assert_tells, assert_warns, job, set, with};

fn sku(description: &str, region: &str, usage: &str, units: &str, nanos: u32) -> Value {
    let price = json!({ "currencyCode": "USD", "units": units, "nanos": nanos });
    json!({
        "description": description,
        "category": { "usageType": usage },
        "serviceRegions": [region],
        "pricingInfo": [{ "pricingExpression": { "usageUnit": "h", "tieredRates": [{ "unitPrice": price }] } }],
    })
}

fn priced(reply: &str, more: &[&str]) -> Result<(Job, String), Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("skus.json"), reply).unwrap();
    let entries = set(&[&["prices.catalog=skus.json", "region=europe-west3"], more].concat());
    let scenario = Scenario::parse(BATCH, "job.toml", folder.path())?.with(&entries)?;
    Ok((scenario.job()?, scenario.warnings().join("\n")))
}

#[test]
fn a_catalog_gives_the_regions_own_prices_on_demand() {
    let own = |description, units, nanos| sku(description, "europe-west3", "OnDemand", units, nanos);
    let first = json!({ "nextPageToken": "more", "skus": [
        sku("vCPU Time Batch Iowa", "us-central1", "OnDemand", "9", 0),
        sku("vCPU Time Batch", "europe-west3", "Commit1Yr", "9", 0),
        own("VCPU Time Arm Batch Frankfurt", "9", 0),
        own("RAM Time Confidential", "9", 0),
        own("Local Disk Time PD Standard", "0", 0),
        own("vCPU Time Batch Frankfurt", "1", 250_000_000),
    ] });
    let second =
        json!({ "skus": [own("RAM Time Streaming Frankfurt", "3", 0), own("RAM Time Frankfurt", "0", 500_000_000)] });
    let reply = format!("{first}\n{second}");
    let (Job { prices, .. }, warnings) = priced(&reply, &[]).unwrap();
    assert_eq!((prices.vcpu_hour, prices.memory_gb_hour, prices.is_estimate), (1.25, 0.5, true));
    assert!(warnings.contains("has no `disk_gb_hour`, `shuffle_gb` for europe-west3"), "{warnings}");

    let prices = priced(&reply, &[STREAM]).unwrap().0.prices;
    assert_eq!((prices.memory_gb_hour, prices.is_estimate), (3.0, true));
    assert_eq!(priced(&reply, &["prices.vcpu_hour=2"]).unwrap().0.prices.vcpu_hour, 2.0);
    assert!(priced(&first.to_string(), &[]).unwrap().1.contains("lacks the reply's last page"));
    assert_tells(priced(&reply, &["region=asia-east1"]), "no prices for asia-east1");
    assert_tells(priced(&reply.replace("USD", "EUR"), &[]), "is priced in EUR");
    assert_tells(priced("{\"error\": {}}", &[]), "no reply of the Cloud Billing Catalog");
}

#[test]
fn another_region_is_an_estimate_that_says_so() {
    // Google's example of a commitment has $0.0828 for a streaming vCPU in us-west2.
    for place in ["region=us-west2", "worker_zone=us-west2-a", "worker_region=US-West2"] {
        let prices = job(&[STREAM, place]).prices;
        assert!((prices.vcpu_hour - 0.0828).abs() < 1e-9 && prices.is_estimate, "{place}");
        assert_warns(&with(&[place]), "an estimate for us-west2");
    }
    assert!(job(&["region=us-west2", "prices.vcpu_hour=0.1"]).prices.is_estimate);
    assert!(!job(&["region=us-central1"]).prices.is_estimate);
    assert_warns(&with(&["region=europe-wset1"]), "did you mean `europe-west1`");
}

#[test]
fn at_least_once_is_always_billed_by_compute_unit() {
    let by_unit = |entry| job(&[STREAM, "enable_streaming_engine=true", entry]).options.engine_units;
    let entries = [
        "experiments=",
        "experiments=streaming_mode_at_least_once",
        "experiments=enable_streaming_engine_resource_based_billing",
    ];
    assert_eq!(entries.map(by_unit), [false, true, true]);
}

#[test]
fn a_commitment_needs_a_term_and_a_stream() {
    assert_refused(&[STREAM, "prices.committed_per_hour=2"], "commitment");
    assert_warns(&with(&["prices.commitment=1 year"]), "only streaming jobs");
}
