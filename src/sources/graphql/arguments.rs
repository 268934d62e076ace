//! A root field's arguments as one flat object, and back as variables.

use apollo_compiler::ast::{FieldDefinition, InputValueDefinition, Type};
use apollo_compiler::schema::InputObjectType;
use serde_json::{Map, Value};

use super::json_schema::{self, Inputs};
use super::schema::Types;

const INPUT: &str = "input";
/// Many servers refuse a connection that is not told how many items to give.
const PAGE_SIZE: u32 = 25;

pub struct Arguments<'a> {
    types: &'a Types,
    field: &'a FieldDefinition,
    /// The argument whose fields stand beside the other arguments.
    input: Option<(&'a InputValueDefinition, &'a InputObjectType)>,
    bindings: Vec<Binding<'a>>,
}

struct Binding<'a> {
    flag: String,
    definition: &'a InputValueDefinition,
    is_in_input: bool,
}

impl<'a> Arguments<'a> {
    pub fn of(types: &'a Types, field: &'a FieldDefinition) -> Self {
        let input = field.argument_by_name(INPUT).filter(|input| !input.ty.is_list());
        // With a default, one field that is given would silently drop the default's others.
        let input = input.filter(|input| input.default_value.is_none()).and_then(|input| {
            Some((&**input, &**types.schema.get_input_object(input.ty.inner_named_type())?))
        });
        let own = field.arguments.iter().filter(|own| input.is_none() || own.name != INPUT);
        let mut bindings: Vec<_> = own
            .map(|own| Binding { flag: own.name.to_string(), definition: own, is_in_input: false })
            .collect();
        for (name, definition) in input.iter().flat_map(|(_, object)| &object.fields) {
            let is_taken = bindings.iter().any(|binding| binding.flag == name.as_str());
            let flag = if is_taken { format!("{INPUT}.{name}") } else { name.to_string() };
            bindings.push(Binding { flag, definition, is_in_input: true });
        }
        Self { types, field, input, bindings }
    }

    pub fn schema(&self) -> Value {
        let mut inputs = Inputs::new(self.types);
        let properties = self.bindings.iter().map(|s| (s.flag.clone(), inputs.value(s.definition)));
        let required = self.bindings.iter().filter(|binding| {
            binding.definition.is_required() && (!binding.is_in_input || self.needs_input())
        });
        let required = required.map(|binding| binding.flag.as_str());
        let mut schema = json_schema::object(properties.collect(), required.collect());
        if self.needs_page_size() {
            schema["properties"]["first"]["default"] = PAGE_SIZE.into();
        }
        let definitions = inputs.definitions();
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        schema
    }

    /// For arguments that fit [`Self::schema`]. Each variable has its argument's name.
    pub fn variables(&self, given: &Map<String, Value>) -> Result<Map<String, Value>, String> {
        let mut variables = Map::new();
        let mut input = Map::new();
        for binding in &self.bindings {
            let Some(value) = given.get(&binding.flag) else { continue };
            if self.is_rounded(value, &binding.definition.ty) {
                return Err(format!(
                    "`{}` holds a number beyond 64 bits, which would be rounded; \
                     give it as a string in --json",
                    binding.flag
                ));
            }
            let home = if binding.is_in_input { &mut input } else { &mut variables };
            home.insert(binding.definition.name.to_string(), value.clone());
        }
        if self.needs_input() || !input.is_empty() {
            self.check_input(&input)?;
            variables.insert(INPUT.into(), input.into());
        }
        if self.needs_page_size() && !given.contains_key("last") {
            variables.entry("first").or_insert(PAGE_SIZE.into());
        }
        Ok(variables)
    }

    fn needs_input(&self) -> bool {
        self.input.is_some_and(|(input, _)| input.is_required())
    }

    fn needs_page_size(&self) -> bool {
        let first = self.field.argument_by_name("first");
        first.is_some_and(|first| {
            first.default_value.is_none() && first.ty.inner_named_type() == "Int"
        }) && self.types.is_connection(self.field.ty.inner_named_type())
    }

    /// The rules of `input` that the flat schema does not state.
    fn check_input(&self, input: &Map<String, Value>) -> Result<(), String> {
        let flags = |wanted: &dyn Fn(&InputValueDefinition) -> bool| {
            let bindings = self.bindings.iter().filter(|s| s.is_in_input && wanted(s.definition));
            bindings.map(|binding| format!("`{}`", binding.flag)).collect::<Vec<_>>().join(", ")
        };
        let missing = flags(&|field| field.is_required() && !input.contains_key(&*field.name));
        if !missing.is_empty() {
            return Err(format!("the arguments given also need {missing}"));
        }
        let is_one_of = self.input.is_some_and(|(_, object)| object.directives.has("oneOf"));
        if is_one_of && input.len() > 1 {
            return Err(format!("give only one of {}", flags(&|_| true)));
        }
        Ok(())
    }

    fn is_rounded(&self, value: &Value, ty: &Type) -> bool {
        let name = ty.inner_named_type();
        match value {
            Value::Number(number) => {
                let is_huge = number.as_f64().is_some_and(|n| n.abs() >= i64::MAX as f64);
                number.is_f64() && is_huge && name != "Float"
            }
            Value::Array(items) => items.iter().any(|item| self.is_rounded(item, ty)),
            Value::Object(fields) => fields.iter().any(|(key, value)| {
                let object = self.types.schema.get_input_object(name);
                let field = object.and_then(|object| object.fields.get(key.as_str()));
                self.is_rounded(value, field.map_or(ty, |field| &field.ty))
            }),
            _ => false,
        }
    }
}
