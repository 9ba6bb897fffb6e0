//! What flattening and specializing leave.

use classad::{BinaryOp, Function, Residual, Value, evaluate, flatten, specialize};

use crate::{NOW, ad, expr, finish, sample};

fn other(name: &str) -> Box<Residual> {
    Residual::Other(name.into()).into()
}

#[test]
fn flattening_inlines_folds_and_reads_the_clock() {
    let my = ad(&["Start = Owner == \"a\" || Idle > 5", "Limit = 2 * 30"]);
    let flat = flatten(&expr("Start && TARGET.Until + Limit > time() && true"), &my, &NOW);
    assert_eq!(flat.to_string(), r#"(Owner == "a" || Idle > 5) && 60 + TARGET.Until > 1800000000"#);
}

#[test]
fn flattening_declines_where_htcondor_does() {
    let requirements = expr("1 + 1 == A && member(X, split(S))");
    for lines in [
        ["A = 2", "S = \"a b\""],
        ["A = A", "B = 1"],
        ["A = 2", "Target = 1"],
        ["A = 2", "UnoptimizedRequirements = 1"],
    ] {
        assert_eq!(flatten(&requirements, &ad(&lines), &NOW), requirements, "{lines:?}");
    }
}

#[test]
fn flattened_requirements_mean_the_same_when_the_other_ad_reads_them() {
    let mut slot = ad(&["Who = \"slot\""]);
    slot.set("Requirements", flatten(&expr("TARGET.Who"), &slot, &NOW));
    assert_eq!(evaluate(&expr("TARGET.Requirements"), &ad(&["Who = \"job\""]), Some(&slot), &NOW), "job".into());
}

#[test]
fn a_real_slots_requirements_need_no_evaluator() {
    let (slot, job) =
        (sample("slot-partitionable.ad"), ad(&["RequestCpus = 1", "RequestMemory = 1", "RequestDisk = 1"]));
    let flat = flatten(slot.get("Requirements").unwrap().expr(), &slot, &NOW);
    assert_eq!(finish(&specialize(&flat, &slot, &NOW), &job, &NOW), Some(true.into()));
}

#[test]
fn only_the_smallest_part_is_opaque() {
    let my = ad(&["Loop = Loop", "Want = Size > 1"]);
    for part in [
        "random(5)",
        "eval(\"X\")",
        "Loop",
        "countMatches(Want, TARGET.G)",
        "TARGET.R.x",
        "LEFT.X",
        "TARGET.CurrentTime",
    ] {
        let residual = specialize(&expr(&format!("{part} < X")), &my, &NOW);
        assert_eq!(residual, Residual::Binary(BinaryOp::Less, Residual::Opaque.into(), other("X")), "{part}");
    }
}

#[test]
fn names_are_opaque_after_a_function_has_left_the_scope() {
    let my = ad(&["Who = 1", "Leaves = countMatches(TARGET.Need, G)"]);
    let sum = |right| Residual::Binary(BinaryOp::Add, Residual::Opaque.into(), Box::new(right));
    assert_eq!(specialize(&expr("countMatches(TARGET.Need, G) + Who"), &my, &NOW), sum(Residual::Opaque));
    assert_eq!(specialize(&expr("Leaves + Who"), &my, &NOW), sum(Residual::Constant(1.into())));
}

#[test]
fn own_lists_and_records_are_worked_out_where_they_are_used() {
    let my = ad(&["A = 1", "L = {A, 2}", "R = [x = A]"]);
    let list = Residual::Constant(vec![Value::Integer(1), Value::Integer(2)].into());
    let member = Residual::Call(Function::named("member").unwrap(), vec![*other("X"), list]);
    assert_eq!(specialize(&expr("member(X, L)"), &my, &NOW), member);
    assert_eq!(
        specialize(&expr("R.x + L[0] + (R =!= undefined) + eval(\"A\")"), &my, &NOW),
        Residual::Constant(4.into())
    );
}

#[test]
fn flattening_drops_any_true_number_from_a_conjunction() {
    assert_eq!(flatten(&expr("2.5 && X && 7"), &ad(&[]), &NOW), expr("X"));
}

#[test]
fn flattening_a_cycle_through_my_gives_error_as_in_htcondor() {
    assert_eq!(flatten(&expr("C"), &ad(&["C = D", "D = MY.C"]), &NOW), expr("error"));
}
