//! Reads a schema's JSON into terms. This file has the references and the combinators; the keywords of each JSON type
//! are in `scalars`, `strings` and `containers`.

mod containers;
mod draft;
mod keywords;
mod references;
mod scalars;
mod strings;

use rustc_hash::FxHashMap;
use serde_json::Value;
use smallvec::SmallVec;

use self::draft::Draft;
use self::keywords::{Keywords, expected};
use self::references::{Location, References, ResourceId};
use self::strings::PatternKey;
use crate::Limits;
use crate::refusal::{Fault, Place, Result};
use crate::term::{Interner, PatternId, Term, TermId, Terms};

/// What is kept beside the terms while schemas are read into them.
pub(crate) struct Known<'a> {
    context: &'a crate::Context,
    patterns: FxHashMap<PatternKey<'a>, PatternId>,
    /// The states of those patterns together.
    states: usize,
    pub survey: Option<Survey>,
}

/// What is noted when a schema is read for advice, and not to be enforced.
#[derive(Default)]
pub(crate) struct Survey {
    /// The keywords that were read as unknown sets of strings.
    pub faults: Vec<Fault>,
    /// Each branch of an `anyOf` or `oneOf`, with the values that get through by it.
    pub branches: Vec<(Place, TermId)>,
}

impl<'a> Known<'a> {
    pub(crate) fn new(context: &'a crate::Context, survey: Option<Survey>) -> Self {
        Self { context, patterns: FxHashMap::default(), states: 0, survey }
    }
}

/// Adds the terms of `schema`, and gives the one that a document must fit.
pub(crate) fn read<'a>(
    schema: &'a Value,
    terms: &mut Terms<'a>,
    known: &mut Known<'a>,
    limits: &Limits,
) -> Result<TermId> {
    if Draft::is_obsolete(schema) {
        let message =
            "drafts before 4 have other keywords, which would not be enforced; rewrite the schema for a later one";
        return Err(Fault::unsupported(message).at(Place::of(&schema["$schema"])));
    }
    let mut dialect = Dialect::default();
    let mut first_fault = None;
    loop {
        let (references, root) = References::new(schema, dialect.legacy_base);
        let mut reader = Reader {
            terms,
            known,
            references,
            limits,
            dialect,
            needs: dialect,
            targets: FxHashMap::default(),
            pending: Vec::new(),
            scopes: [Vec::new()].into_iter().collect(),
        };
        match reader.document(root) {
            Ok(root) if reader.needs == dialect => return Ok(root),
            Err(fault) if reader.needs == dialect => return Err(first_fault.unwrap_or(fault)),
            Err(fault) if reader.needs.legacy_base != dialect.legacy_base => first_fault = Some(fault),
            _ => {}
        }
        dialect = reader.needs;
        if let Some(survey) = &mut known.survey {
            *survey = Survey::default();
        }
    }
}

/// Two rare features that change how the whole schema is read. Meeting one starts the reading again with it on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Dialect {
    /// With no draft named, `id` sets a base URI. It does so only if some reference has no meaning otherwise.
    legacy_base: bool,
    /// There are dynamic references, so a subschema is read once for each dynamic scope that reaches it.
    dynamic: bool,
}

/// What each dynamic anchor's name is bound to: the outermost resource that declares it.
type Bindings<'a> = Vec<(&'a str, ResourceId)>;

/// The surroundings of a subschema.
#[derive(Clone, Copy)]
struct Context {
    resource: ResourceId,
    draft: Draft,
    /// A position in `Reader::scopes`.
    scope: usize,
}

type Parts = SmallVec<[TermId; 8]>;

struct Reader<'a, 'l> {
    terms: &'l mut Terms<'a>,
    known: &'l mut Known<'a>,
    references: References<'a>,
    limits: &'l Limits,
    dialect: Dialect,
    needs: Dialect,
    /// The position in `Terms::targets` of each referenced subschema, by place and scope.
    targets: FxHashMap<(Place, usize), usize>,
    /// Targets still to be read. Deferring them keeps a long chain of references off the call stack.
    pending: Vec<(usize, &'a Value, Context)>,
    scopes: Interner<Bindings<'a>>,
}

impl<'a> Reader<'a, '_> {
    fn document(&mut self, root: Location<'a>) -> Result<TermId> {
        let slot = self.target(root, 0)?;
        while let Some((slot, schema, context)) = self.pending.pop() {
            self.terms.targets[slot] = self.schema(schema, context)?;
        }
        Ok(self.terms.targets[slot])
    }

    fn context(&mut self, resource: ResourceId, mut scope: usize) -> Context {
        if self.dialect.dynamic {
            let mut bindings = self.scopes[scope].clone();
            for &(name, _) in self.references.dynamic_anchors(resource) {
                if bindings.iter().all(|(bound, _)| *bound != name) {
                    bindings.push((name, resource));
                }
            }
            bindings.sort_unstable();
            scope = self.scopes.insert_full(bindings).0;
        }
        Context { resource, draft: self.references.draft(resource), scope }
    }

    fn target(&mut self, location: Location<'a>, scope: usize) -> Result<usize> {
        let context = self.context(location.resource, scope);
        if self.scopes.len() > self.limits.nesting {
            return Err(Fault::limit(format!("dynamic references make more than {} scopes", self.limits.nesting)));
        }
        Ok(*self.targets.entry((Place::of(location.schema), context.scope)).or_insert_with(|| {
            self.pending.push((self.terms.targets.len(), location.schema, context));
            self.terms.targets.push(TermId::TRUE);
            self.terms.targets.len() - 1
        }))
    }

    fn add(&mut self, term: Term, source: &Value) -> TermId {
        self.terms.add(term, Place::of(source))
    }

    fn subschema(&mut self, schema: &'a Value, outer: Context) -> Result<TermId> {
        let resource = self.references.enter(schema, outer.resource).resource;
        let context = if resource == outer.resource { outer } else { self.context(resource, outer.scope) };
        self.schema(schema, context)
    }

    fn optional(&mut self, schema: Option<&'a Value>, outer: Context) -> Result<Option<TermId>> {
        schema.map(|schema| self.subschema(schema, outer)).transpose()
    }

    fn subschemas(&mut self, list: &'a Value, outer: Context) -> Result<Vec<TermId>> {
        keywords::list(list)?.iter().map(|schema| self.subschema(schema, outer)).collect()
    }

    fn schema(&mut self, schema: &'a Value, context: Context) -> Result<TermId> {
        let members = match schema {
            Value::Bool(true) => return Ok(TermId::TRUE),
            Value::Bool(false) => return Ok(TermId::FALSE),
            Value::Object(members) => members,
            other => return Err(expected("a schema (an object or a boolean)", other)),
        };
        let keywords = Keywords::of(members, context.draft);
        // This order is the order of keys: own properties, then references, then branches.
        let mut parts = Parts::new();
        self.type_keyword(&keywords, context, &mut parts)?;
        self.number_keywords(&keywords, context, &mut parts)?;
        self.string_keywords(members, &keywords, &mut parts)?;
        self.array_keywords(&keywords, context, &mut parts)?;
        self.object_keywords(&keywords, context, &mut parts)?;
        self.value_keywords(&keywords, &mut parts)?;
        self.reference_keywords(&keywords, context, &mut parts)?;
        let branches = self.combinators(&keywords, context, &mut parts)?;
        self.dependency_keywords(&keywords, context, &mut parts)?;
        let base = self.terms.all(&parts, Place::of(schema));
        if let Some(survey) = &mut self.known.survey {
            let through = |(place, branch)| (place, self.terms.all(&[branch, base], place));
            survey.branches.extend(branches.into_iter().map(through));
        }

        let items = self.optional(keywords.unevaluated_items, context)?;
        let members = self.optional(keywords.unevaluated_properties, context)?;
        Ok(match keywords.unevaluated_properties.or(keywords.unevaluated_items) {
            Some(source) => self.add(Term::Unevaluated { base, items, members }, source),
            None => base,
        })
    }

    fn reference_keywords(&mut self, keywords: &Keywords<'a>, context: Context, parts: &mut Parts) -> Result<()> {
        if let Some(source) = keywords.recursive_reference.filter(|_| context.draft == Draft::Unnamed) {
            let message = "only draft 2019-09 has $recursiveRef; name that draft in $schema, or use $ref";
            return Err(Fault::unsupported(message).at(Place::of(source)));
        }
        let dynamic = keywords.dynamic_reference.or(keywords.recursive_reference);
        for (value, is_dynamic) in [(keywords.reference, false), (dynamic, true)] {
            let Some(value) = value else { continue };
            let reference = keywords::text(value)?;
            let mut location = self.references.resolve(reference, context.resource).map_err(|fault| {
                self.needs.legacy_base |= context.draft == Draft::Unnamed;
                fault.at(Place::of(value))
            })?;
            if is_dynamic {
                self.needs.dynamic = true;
                location = self.rebound(reference, location, context).unwrap_or(location);
            }
            let slot = self.target(location, context.scope).map_err(|fault| fault.at(Place::of(value)))?;
            parts.push(self.add(Term::Ref(slot), value));
        }
        Ok(())
    }

    /// Where a dynamic reference leads instead, if it names a dynamic anchor that the scope binds.
    fn rebound(&mut self, reference: &str, first: Location<'a>, context: Context) -> Option<Location<'a>> {
        let name = reference.split_once('#')?.1;
        let mut anchor_in = |resource| {
            let anchors = self.references.dynamic_anchors(resource);
            anchors.iter().find(|(anchor, _)| *anchor == name).map(|&(_, schema)| Location { schema, resource })
        };
        anchor_in(first.resource)?;
        anchor_in(self.scopes[context.scope].iter().find(|(bound, _)| *bound == name)?.1)
    }

    /// For a survey, it gives the branches of `anyOf` and `oneOf`.
    fn combinators(
        &mut self,
        keywords: &Keywords<'a>,
        context: Context,
        parts: &mut Parts,
    ) -> Result<Vec<(Place, TermId)>> {
        let mut choices = Vec::new();
        let combinators: [(_, fn(_) -> _); 3] =
            [(keywords.all_of, Term::All), (keywords.any_of, Term::Any), (keywords.one_of, Term::One)];
        for ((list, combine), is_choice) in combinators.into_iter().zip([false, true, true]) {
            let Some(list) = list else { continue };
            let branches = self.subschemas(list, context)?;
            if is_choice && self.known.survey.is_some() {
                choices.extend(keywords::list(list)?.iter().map(Place::of).zip(branches.iter().copied()));
            }
            match branches[..] {
                [] => return Err(expected("at least one schema", list)),
                [only] => parts.push(only),
                ref branches => parts.push(self.add(combine(branches.into()), list)),
            }
        }
        if let Some(source) = keywords.not {
            let negated = self.subschema(source, context)?;
            parts.push(self.add(Term::Not(negated), source));
        }
        if let Some(source) = keywords.condition {
            let condition = self.subschema(source, context)?;
            let then = self.optional(keywords.then, context)?.unwrap_or(TermId::TRUE);
            let otherwise = self.optional(keywords.otherwise, context)?.unwrap_or(TermId::TRUE);
            parts.push(self.add(Term::If { condition, then, otherwise }, source));
        }
        Ok(choices)
    }
}
