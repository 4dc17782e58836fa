use serde_json::json;

use super::*;
use crate::budget::Budget;
use crate::slice::Slice;

/// "true", "false", the text of its error, or "exhausted".
fn outcome(expression: &str) -> String {
    let device = json!({"name": "gpu-0", "capacity": {"memory": {"value": "40Gi"}}, "attributes": {
        "model": {"string": "A100"}, "index": {"int": 3}, "ecc": {"bool": true},
        "driverVersion": {"version": "550.54.15-rc.1+build"}, "pci.example.com/root": {"string": "a"}}});
    let mut slice: Slice =
        serde_json::from_value(json!({"spec": {"driver": "d", "devices": [device]}})).unwrap();
    slice.prepare();
    let mut steps = Budget::default().selectors;
    steps.spend(steps.left() - 100_000).ok().unwrap();
    let source = expression.replace("gpu.", "device.attributes['d'].");
    match test(&[&source], &slice.spec.devices[0].subject, &mut steps) {
        Ok(Ok(matches)) => matches.to_string(),
        Ok(Err(mishap)) => mishap.describe(None),
        Err(Exhausted) => "exhausted".into(),
    }
}

#[test]
fn kubernetes_libraries_are_there() {
    for expression in [
        "device.driver == 'd' && gpu.ecc && gpu.index < 3.5 && gpu.model != 3",
        "device.attributes['pci.example.com'].root == 'a' && !device.allowMultipleAllocations",
        "size(device.attributes['other']) == 0 && !('other' in device.attributes) && size(device.attributes) == 2",
        "has(gpu.ecc) && !has(gpu.none) && gpu.?none.orValue(1) == 1 && 'model' in device.attributes['d']",
        "(gpu.none || true) && !(gpu.none && false)",
        "device.attributes['pci.example.com'] == {'root': 'a'}",
        "device.attributes['d'].exists(name, name == 'index') && device.attributes['d'].exists(name, value, value == 3)",
        "cel.bind(memory, device.capacity['d'].memory, memory == quantity('40960Mi') && memory.isGreaterThan(quantity('42G')))",
        "quantity('1').sub(2).add(quantity('500m')).compareTo(quantity('-0.5')) == 0 && sign(quantity('-1')) == -1",
        "quantity('1Ki').asInteger() == 1024 && !quantity('1m').isInteger() && quantity('1.5').asApproximateFloat() == 1.5",
        "isQuantity('1e3') && !isQuantity('1GB')",
        "gpu.driverVersion.isLessThan(semver('550.54.15')) && gpu.driverVersion == semver('550.54.15-rc.1')",
        "gpu.driverVersion.major() == 550 && semver('v1.02', true) == semver('1.2.0') && !isSemver('v1.02')",
        "gpu.model.lowerAscii().matches('^a[0-9]+$') && 'a1b22'.find('[0-9]+') == '1' && 'a1b22'.findAll('[0-9]+') == ['1', '22']",
        "[1, 2, 2].isSorted() && [1, 2].sum() == 3 && [2, 1].min() == 1 && [1, 2].max() == 2",
        "[1, 2, 2].indexOf(2) == 1 && [1, 2, 2].lastIndexOf(2) == 2 && [1].indexOf(5) == -1 && 'ab'.indexOf('b') == 1",
        "sets.contains([1, 2], [2]) && [2, 1].sort() == [1, 2] && cidr('10.0.0.0/8').containsIP(ip('10.1.2.3'))",
    ] {
        assert_eq!(outcome(expression), "true", "{expression}");
        assert_eq!(
            outcome(&format!("!({expression})")),
            "false",
            "{expression}"
        );
    }
}

#[test]
fn a_failure_says_what_went_wrong() {
    for (expression, expected) in [
        ("gpu.none", "runtime error: no such key: none"),
        ("gpu.model > 1", "runtime error: no such overload"),
        (
            "gpu.index",
            "runtime error: CEL result of type int could not be converted to bool",
        ),
        (
            "isURL(gpu.model)",
            "runtime error: Undeclared reference to 'isURL'",
        ),
        (
            "gpu.model.matches('(')",
            "runtime error: Error executing function 'matches'",
        ),
        ("device.driver ==", "compile error: "),
    ] {
        let outcome = outcome(expression);
        assert!(
            outcome.starts_with(&format!("selector #0: CEL {expected}")),
            "{outcome}"
        );
    }
}

#[test]
fn loops_count_against_the_budget() {
    assert_eq!(
        outcome("lists.range(100).all(a, lists.range(100).all(b, true)) || true"),
        "exhausted"
    );
    assert!(outcome("lists.range(900000).size() > 0").contains("runtime error"));
}
