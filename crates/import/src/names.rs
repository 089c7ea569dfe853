//! Steps' names that are short, and stay the same from one launch to the next.

use std::sync::LazyLock;

use regex::Regex;

const LONGEST: usize = 60;

/// What a launch or an edit elsewhere changes: a Python object's address, a lambda's line, a Java object's hash or number.
static UNSTABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r" at 0x[0-9a-fA-F]+| at [^ <>]+\.(?:py|scala|kt|java):\d+|@\{?[\w.]+\.(?:scala|kt|java):\d+\}?(?::\d+)?|@[0-9a-f]{6,16}\b|\$\$Lambda[$\d]*(?:/(?:0x)?[0-9a-f]+)?|\[\d+\]: ")
        .expect("it is valid")
});

pub(crate) fn short(label: &str) -> String {
    let label = UNSTABLE.replace_all(label, "");
    let letters: Vec<_> = label.trim().chars().collect();
    if letters.len() <= LONGEST {
        return if letters.is_empty() { "Step".into() } else { String::from_iter(letters) };
    }
    // The outermost composite and the step's own label tell most.
    let (head, tail) = (&letters[..LONGEST / 3], &letters[letters.len() + 1 - LONGEST * 2 / 3..]);
    format!("{}…{}", String::from_iter(head), String::from_iter(tail))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changes_between_launches_is_dropped() {
        let cases = [
            ("Score/Map(<lambda at user_score.py:132>)", "Score/Map(<lambda>)"),
            ("Map(<job.Model object at 0x7f3a2c1d5e10>)", "Map(<job.Model object>)"),
            ("map@{WordCount.scala:42}:1", "map"),
            ("ParDo(Job$$Lambda$311/0x00000008003c)", "ParDo(Job)"),
            ("ParDo(com.example.Parse@5e91993f)", "ParDo(com.example.Parse)"),
            ("[12]: Parse", "Parse"),
            ("", "Step"),
        ];
        assert_eq!(cases.map(|(label, _)| short(label)), cases.map(|(_, name)| name));
        assert_eq!(short(&"é".repeat(350)).chars().count(), LONGEST);
    }
}
