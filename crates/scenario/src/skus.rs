//! A saved reply of the Cloud Billing Catalog: <https://cloud.google.com/billing/docs/reference/rest/v1/services.skus/list>.

use std::collections::BTreeMap;
use std::path::Path;

use dfsim_core::Seconds;
use serde::Deserialize;

use crate::error::{Checked, Problem};
use crate::text::read_text;

const MAX_BYTES: u64 = 64_000_000;
/// A description with one of these is of a dearer kind of the thing that it starts with.
const VARIANTS: [&str; 3] = ["confidential", "snapshot", "flex start"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    skus: Vec<Sku>,
    #[serde(default)]
    next_page_token: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sku {
    description: String,
    category: Category,
    service_regions: Vec<String>,
    /// Oldest first.
    pricing_info: Vec<Pricing>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Category {
    usage_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pricing {
    pricing_expression: Expression,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Expression {
    usage_unit: String,
    #[serde(default)]
    tiered_rates: Vec<Tier>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tier {
    unit_price: Money,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Money {
    currency_code: String,
    /// A 64-bit integer, which the API writes as text.
    #[serde(default)]
    units: serde_json::Value,
    #[serde(default)]
    nanos: f64,
}

/// One region's prices on demand.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// Each description in lower case, and the USD for an hour, a GiB, a GiB-hour or a unit.
    prices: BTreeMap<String, f64>,
    /// Whether the reply has a further page, which was not saved.
    pub(crate) is_partial: bool,
}

impl Catalog {
    /// The file holds one page of the reply, or several one after another.
    pub(crate) fn load(path: &Path, region: &str) -> Checked<Self> {
        let (name, text) = (path.display(), read_text(path, MAX_BYTES).map_err(Problem::plain)?);
        let pages = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Page>, _>>().map_err(
            |error| {
                Problem::plain(format!("{name} is no reply of the Cloud Billing Catalog: {error}"))
                    .help("save the JSON of https://cloudbilling.googleapis.com/v1/services/57D6-8E6B-2DE0/skus")
            },
        )?;
        let is_wanted = |sku: &&Sku| {
            sku.category.usage_type == "OnDemand"
                && sku.service_regions.iter().any(|it| it.eq_ignore_ascii_case(region))
        };
        let skus = pages.iter().flat_map(|page| &page.skus).filter(is_wanted);
        let mut prices = BTreeMap::new();
        for sku in skus {
            let refuse = |why: &str| Problem::plain(format!("{name}: \"{}\" {why}", sku.description));
            let Some(price) = sku.price().map_err(|why| refuse(&why))? else { continue };
            if prices.insert(sku.description.to_lowercase(), price).is_some_and(|other| other != price) {
                return Err(refuse("has two prices").help("save one reply, from one day"));
            }
        }
        if prices.is_empty() {
            let problem = Problem::plain(format!("{name} has no prices for {region}"));
            return Err(problem.help("set the job's `region` in [options], and save every page of the reply"));
        }
        Ok(Self { prices, is_partial: pages.last().is_some_and(|page| !page.next_page_token.is_empty()) })
    }

    /// The price whose description is `stem` and then a place. `longer` are the words that would make it another's.
    pub(crate) fn price(&self, stem: &str, longer: &[&str]) -> Option<f64> {
        let fits = |(description, _): &(&String, &f64)| {
            let place = description.strip_prefix(stem).filter(|rest| rest.is_empty() || rest.starts_with(' '));
            let has = |place: &str, word: &&str| format!("{place} ").contains(&format!(" {word} "));
            place.is_some_and(|place| !longer.iter().chain(&VARIANTS).any(|word| has(place, word)))
        };
        self.prices.iter().filter(fits).min_by_key(|(description, _)| description.len()).map(|(_, &price)| price)
    }
}

impl Sku {
    /// At its last tier, since the first may be a free allowance that an account has long used up.
    /// None if it is free, or in a unit that dfsim does not bill by.
    fn price(&self) -> Result<Option<f64>, String> {
        let Some(Pricing { pricing_expression: expression }) = self.pricing_info.last() else { return Ok(None) };
        let Some(Tier { unit_price: Money { currency_code, units, nanos } }) = expression.tiered_rates.last() else {
            return Ok(None);
        };
        if currency_code != "USD" {
            return Err(format!("is priced in {currency_code}; ask for the reply in USD"));
        }
        let whole = units.as_str().map_or(units.as_f64().or(units.is_null().then_some(0.0)), |text| text.parse().ok());
        let price = whole.map(|whole| whole + nanos / 1e9).filter(|price| (0.0..1e6).contains(price));
        let per = match expression.usage_unit.rsplit('.').next() {
            Some("mo") => Seconds::MONTH,
            Some("d") => Seconds::DAY,
            Some("min") => Seconds::MINUTE,
            Some("s") => Seconds(1.0),
            Some("h" | "GiBy" | "GBy" | "count" | "1") => Seconds::HOUR,
            _ => return Ok(None),
        };
        Ok(Some(price.ok_or("has a price that is no amount of money")? * (Seconds::HOUR / per))
            .filter(|&usd| usd > 0.0))
    }
}
