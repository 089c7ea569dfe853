//! The answers as JSON: the studies' data, with the words that go with it.

use dfsim_study::Symptom;
use dfsim_study::check::Checks;
use dfsim_study::compare::Comparison;
use dfsim_study::explain::{Explanation, Fix};
use dfsim_study::fleet::Fleet;
use dfsim_study::forecast::{Forecast, Month};
use dfsim_study::limit::Limit;
use dfsim_study::plan::{Choice, OnGpus, Plan};
use dfsim_study::target::Verdict;
use serde::Serialize;
use serde_json::{Value, json};

use super::plan::{caveat, lost_because, trial_run};
use crate::words::{action, evidence, message};

/// An answer with its warnings, which come first.
pub fn with_warnings<'a>(warnings: &'a [String], answer: &'a impl Serialize) -> impl Serialize {
    #[derive(Serialize)]
    struct Warned<'a, T> {
        warnings: &'a [String],
        #[serde(flatten)]
        answer: T,
    }
    Warned { warnings, answer }
}

pub(crate) fn verdicts(verdicts: &[Verdict]) -> Value {
    verdicts.iter().map(|it| json!({ "goal": it.goal, "met": it.met, "message": message(it) })).collect()
}

fn symptom(it: &Symptom) -> Value {
    json!({ "kind": it.kind, "step": it.step, "evidence": evidence(it) })
}

fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

pub fn explanation(it: &Explanation) -> Value {
    let fix = |it: &Fix| {
        let action = it.actions.iter().map(action).collect::<Vec<_>>().join(". ");
        json!({ "action": action, "set": it.set, "flags": it.flags, "terraform": it.terraform, "misses": verdicts(&it.misses), "result": it.result })
    };
    let findings = it.findings.iter().map(|finding| {
        let marked = |(place, it)| joined(json!({ "cheapest": finding.cheapest() == Some(place) }), fix(it));
        let (fixes, no_help): (Value, Value) =
            (finding.fixes.iter().enumerate().map(marked).collect(), finding.no_help.iter().map(fix).collect());
        joined(
            symptom(&finding.symptom),
            json!({ "lifted": finding.symptom.lifted.as_deref(), "fixes": fixes, "no_help": no_help }),
        )
    });
    json!({
        "result": it.result,
        "misses": verdicts(&it.misses),
        "findings": Value::from_iter(findings),
        "together": it.together.as_ref().map(fix),
        "simulations": it.simulations,
    })
}

fn choice(Choice { set, flags, terraform, autoscaling, misses, odds, result }: &Choice) -> Value {
    json!({ "set": set, "flags": flags, "terraform": terraform, "autoscales": autoscaling.is_some(), "misses": verdicts(misses), "odds": odds, "result": result })
}

pub fn plan(it: &Plan) -> Value {
    let gpus = it.gpus.as_ref().map(|gpus| match gpus {
        OnGpus::Compared(other) => json!({ "other": other.as_deref().map(choice) }),
        OnGpus::BreakEven(points) => json!({ "break_even": points }),
    });
    let bolder = it
        .bolder
        .iter()
        .map(|it| joined(json!({ "bet": it.bet, "saves": it.saves, "trial_run": trial_run(it) }), choice(&it.choice)));
    let losers = it.runners_up.iter().map(|it| joined(choice(&it.choice), json!({ "lost_because": lost_because(it) })));
    json!({
        "best": it.best.as_ref().map(choice),
        "caveats": Value::from_iter(it.caveats.iter().map(caveat)),
        "bolder": Value::from_iter(bolder),
        "safer": it.safer.as_ref().map(choice),
        "plain": it.plain.as_ref().map(choice),
        "as_fast": it.as_fast.as_ref().map(choice),
        "gpus": gpus,
        "frontier": Value::from_iter(it.frontier.iter().map(choice)),
        "runners_up": Value::from_iter(losers),
        "blocked": it.blocked.as_ref().map(|it| json!({ "nearest": choice(&it.nearest), "finding": it.finding.as_ref().map(symptom) })),
        "current": choice(&it.current),
        "search": it.search,
    })
}

pub fn limit(it: &Limit) -> Value {
    let beyond = it.beyond.as_ref().map(|it| {
        let finding = it.finding.as_ref().map(symptom);
        json!({ "set": it.set, "misses": verdicts(&it.misses), "finding": finding, "refusal": it.refusal, "result": it.result })
    });
    json!({
        "path": it.path,
        "note": super::limit::note(it),
        "current": it.current,
        "holds_now": it.holds_now,
        "set": it.set,
        "factor": it.factor,
        "odds": it.odds,
        "result": it.result,
        "breaks": it.breaks(),
        "beyond": beyond,
        "simulations": it.simulations,
    })
}

pub fn checks(it: &Checks) -> Value {
    let checks = it.checks.iter().map(|it| {
        let (verdicts, finding) = (verdicts(&it.verdicts), it.finding.as_ref().map(symptom));
        json!({ "file": it.file, "name": it.name, "passed": it.passed, "verdicts": verdicts, "finding": finding, "odds": it.odds, "result": it.result })
    });
    json!({ "passed": it.passed, "checks": Value::from_iter(checks) })
}

pub fn comparison(it: &Comparison) -> Value {
    let cases = it.cases.iter().map(|it| {
        json!({ "name": it.name, "set": it.set, "options": it.options, "misses": verdicts(&it.misses), "odds": it.odds, "result": it.result })
    });
    json!({ "cases": Value::from_iter(cases), "fastest": it.fastest, "cheapest": it.cheapest })
}

pub fn fleet(it: &Fleet) -> Value {
    let names = |places: &[usize]| Value::from_iter(places.iter().map(|&place| it.jobs[place].name.as_str()));
    let jobs = it.jobs.iter().map(|job| {
        let held_back = job.held_back.iter().map(|held| json!({ "service": held.service, "by": names(&held.by) }));
        json!({
            "file": job.file,
            "name": job.name,
            "starts_s": job.starts,
            "misses": verdicts(&job.misses),
            "misses_on_a_slow_day": verdicts(&job.misses_on_a_slow_day),
            "held_back": Value::from_iter(held_back),
            "result": job.result,
            "alone": job.alone,
        })
    });
    let services = it.services.iter().map(|shared| {
        json!({ "name": shared.service.name, "callers": names(&shared.callers), "throttled_s": shared.throttled, "loads": shared.loads })
    });
    let timeline = it.timeline.iter().map(|moment| json!({ "at_s": moment.at, "vcpus": moment.vcpus }));
    json!({
        "jobs": Value::from_iter(jobs),
        "max_vcpus": it.max_vcpus,
        "vcpus_peak": it.vcpus_peak,
        "vcpus_wanted": it.vcpus_wanted,
        "quota_to_ask": it.quota_to_ask,
        "cost_per_month_usd": it.cost_per_month_usd,
        "services": Value::from_iter(services),
        "timeline": Value::from_iter(timeline),
    })
}

pub fn forecast(it: &Forecast) -> Value {
    let month = |it: &Month| json!({ "month": it.month, "scale": it.scale, "misses": verdicts(&it.misses), "odds": it.odds, "spread": it.spread, "result": it.result });
    let carry =
        it.carry.as_ref().map(|it| joined(json!({ "month": it.month, "total_usd": it.total_usd }), choice(&it.choice)));
    json!({
        "growth_per_month": it.growth.0 - 1.0,
        "today": month(&it.today),
        "months": Value::from_iter(it.months.iter().map(month)),
        "total_usd": it.total_usd,
        "total_range_usd": it.total_range,
        "first_miss": it.first_miss,
        "finding": it.finding.as_ref().map(symptom),
        "carry": carry,
    })
}
