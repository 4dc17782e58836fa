//! What Kubernetes' quantities and versions have in common as CEL values.

/// Makes a type a CEL value with `==` and the three comparing methods. `$key` gives what is compared.
macro_rules! comparable {
    ($type:ident, $name:literal, $key:expr) => {
        static TYPE: Type = Type::simple_type(Kind::Opaque, $name);

        impl Val for $type {
            fn get_type(&self) -> &Type {
                &TYPE
            }

            fn cel_type() -> &'static Type {
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>().is_some_and(|other| $key(self) == $key(other))
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.to_owned())
            }

            fn as_any(&self) -> Option<&dyn std::any::Any> {
                Some(self)
            }
        }

        impl StaticVal for $type {}

        fn add_comparisons(env: &mut Env) -> Result<(), DeclarationError> {
            fn compare_to(this: &$type, other: &$type) -> CelInt {
                ($key(this).cmp(&$key(other)) as i64).into()
            }
            fn is_greater_than(this: &$type, other: &$type) -> CelBool {
                ($key(this) > $key(other)).into()
            }
            fn is_less_than(this: &$type, other: &$type) -> CelBool {
                ($key(this) < $key(other)).into()
            }
            add_member_overload!(env, fn compare_to: ($type, $type) -> CelInt)?;
            add_member_overload!(env, fn is_greater_than: ($type, $type) -> CelBool)?;
            add_member_overload!(env, fn is_less_than: ($type, $type) -> CelBool)
        }
    };
}

pub(super) use comparable;
