//! The crate's modules against the order that `lib.rs` states.

use std::path::Path;

const SRC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

#[test]
fn a_module_imports_only_those_before_it() {
    let lib = include_str!("../../src/lib.rs");
    let list = lib.lines().filter(|line| line.trim_start_matches("//! ").starts_with(|c: char| c.is_ascii_digit()));
    let order: Vec<_> = list.flat_map(|line| line.split('`').skip(1).step_by(2)).collect();
    for module in lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')) {
        let earlier = &order[..order.iter().position(|name| *name == module).expect(module)];
        let folder = Path::new(SRC).join(module);
        let inner = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        for file in inner.chain([folder.with_extension("rs")]).filter(|file| file.is_file()) {
            for path in std::fs::read_to_string(&file).unwrap().split("crate::").skip(1) {
                let names = path.strip_prefix('{').map_or(path.split([':', ';']).next(), |rest| rest.split('}').next());
                for name in names.unwrap().split(',').map(str::trim) {
                    assert!(earlier.contains(&name), "{} imports `{name}`", file.display());
                }
            }
        }
    }
}
