//! Kubernetes' CEL library for quantities.

use cel::common::types::{CelBool, CelDouble, CelInt, CelString, Kind, Type};
use cel::common::value::{StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload, add_overload};

use super::opaque::comparable;
use crate::amount::Amount;

comparable!(Amount, "kubernetes.Quantity", Amount::clone);

pub fn add(env: &mut Env) -> Result<(), DeclarationError> {
    add_comparisons(env)?;
    add_overload!(env, fn quantity: (CelString) -> Result<Amount>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn plus: (Amount, Amount) -> Amount, name = "add")?;
    add_member_overload!(env, fn plus_units: (Amount, CelInt) -> Amount, name = "add")?;
    add_member_overload!(env, fn minus: (Amount, Amount) -> Amount, name = "sub")?;
    add_member_overload!(env, fn minus_units: (Amount, CelInt) -> Amount, name = "sub")?;
    add_member_overload!(env, fn is_integer: (Amount) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Amount) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Amount) -> CelDouble)
}

fn quantity(text: &CelString) -> Result<Amount, ExecutionError> {
    let text = text.inner();
    Amount::parse(text).ok_or_else(|| {
        ExecutionError::function_error("quantity", format!("{text:?} is not a quantity"))
    })
}

fn is_quantity(text: &CelString) -> CelBool {
    quantity(text).is_ok().into()
}

fn sign(amount: &Amount) -> CelInt {
    (amount.cmp(&Amount::default()) as i64).into()
}

fn plus(amount: &Amount, other: &Amount) -> Amount {
    *amount + *other
}

fn plus_units(amount: &Amount, units: &CelInt) -> Amount {
    *amount + Amount::of_units(*units.inner())
}

fn minus(amount: &Amount, other: &Amount) -> Amount {
    *amount - *other
}

fn minus_units(amount: &Amount, units: &CelInt) -> Amount {
    *amount - Amount::of_units(*units.inner())
}

fn is_integer(amount: &Amount) -> CelBool {
    amount.units().is_some().into()
}

fn as_integer(amount: &Amount) -> Result<CelInt, ExecutionError> {
    let error = || ExecutionError::function_error("asInteger", "cannot convert value to integer");
    amount.units().map(CelInt::from).ok_or_else(error)
}

fn as_approximate_float(amount: &Amount) -> CelDouble {
    amount.approximately().into()
}
