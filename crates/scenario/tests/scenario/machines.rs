use dfsim_core::{Bytes, Cores, Provenance};
use dfsim_scenario::{custom_machine, machine};

use crate::assert_tells;

#[test]
fn shapes_are_compute_engines() {
    let cases = [
        ("n1-standard-4", 4, 15.0),
        ("N2-Highmem-128", 128, 864.0),
        ("c4-standard-2", 2, 7.0),
        ("c3d-highcpu-60", 60, 118.0),
        ("m1-ultramem-40", 40, 961.0),
        ("custom-2-8192", 2, 8.0),
        ("n2-custom-6-3072", 6, 3.0),
        ("n1-custom-1-19456-ext", 1, 19.0),
    ];
    for (name, vcpus, gib) in cases {
        let found = machine(name).unwrap().machine;
        assert_eq!((found.vcpus, found.memory), (vcpus, Bytes::GIB * gib), "{name}");
    }
    assert_eq!(machine("e2-small").unwrap().machine.cores, Cores::Shared(0.5));
}

#[test]
fn speed_is_coremark_over_n1s_and_price_ignores_it() {
    let (t2d, c4a) = (machine("t2d-standard-4").unwrap(), machine("c4a-standard-4").unwrap());
    assert_eq!((t2d.machine.speed, t2d.machine.cores), (29_817.0 / 13_020.0, Cores::Whole));
    assert_eq!(
        (t2d.speed_provenance, c4a.speed_provenance, c4a.arm),
        (Provenance::Measured, Provenance::Assumed, true)
    );
    assert_eq!([t2d.hourly_price(false), c4a.hourly_price(false)], [4.0 * 0.056 + 16.0 * 0.003557; 2]);
}

#[test]
fn a_bad_name_gets_the_rule_and_a_way_out() {
    let cases = [
        ("n1-standrad-4", "did you mean `n1-standard-4`"),
        ("c3-standard-16", "4, 8, 22"),
        ("g2-standard-6", "4, 8, 12"),
        ("n2-custom-2-8000", "multiple of 256 MiB | the next valid size is n2-custom-2-8192"),
        ("n2-custom-2-32768", "n2-custom-2-32768-ext"),
        ("n2-custom-34-34816", "n2-custom-36-34816"),
        ("n4-custom-2-2048", "at least 4096 MiB"),
        ("e2-custom-2-32768-ext", "no extended memory"),
        ("n1-custom-8-700416-ext", "624 GiB"),
        ("t2d-custom-2-8192", "no custom types"),
        ("n2-custom-four", "FAMILY-custom-VCPUS-MIB"),
    ];
    for (name, expected) in cases {
        assert_tells(machine(name), expected);
    }
}

#[test]
fn the_smallest_custom_type_follows_the_familys_rules() {
    let name =
        |family, vcpus, gib: f64| custom_machine(family, vcpus, Bytes::GIB * gib).map(|found| found.machine.name);
    assert_eq!(name("n1", 3, 1.0).unwrap(), "n1-custom-4-3840");
    assert_eq!(name("n2d", 5, 70.1).unwrap(), "n2d-custom-8-71936-ext");
    assert_eq!(name("e2", 2, 20.0).unwrap(), "e2-custom-4-20480");
    assert_eq!((name("c2", 4, 16.0), name("n2", 2, 900.0)), (None, None));
}
