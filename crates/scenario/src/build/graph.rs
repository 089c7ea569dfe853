//! Which step reads which, and an order in which each comes after those that it reads.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::error::{Checked, Problem, listed};
use crate::field::Field;
use crate::path::StepIndex;
use crate::words::StepKind;

/// Steps are known by their place in the file.
#[derive(Default)]
pub(super) struct Graph {
    inputs: Vec<Vec<usize>>,
    sides: Vec<Vec<usize>>,
    /// As near to the file's order as the inputs allow.
    pub(super) order: Vec<usize>,
    /// Each step's place in `order`.
    ranks: Vec<usize>,
    side_only: Vec<bool>,
    unbounded: Vec<bool>,
}

impl Graph {
    pub(super) fn new(steps: &[Field], index: &StepIndex) -> Checked<Self> {
        let find = |name: Field| index.find(name.as_text()).map_err(|problem| problem.at(&name.origin));
        let (mut inputs, mut sides) = (Vec::with_capacity(steps.len()), Vec::with_capacity(steps.len()));
        let mut reads = 0;
        for (place, &step) in steps.iter().enumerate() {
            inputs.push(match step.get("input") {
                _ if is_read(step) => Vec::new(),
                Some(names) if names.items().is_empty() => return Err(names.problem("`input` names no step")),
                Some(names) => names.each().map(find).collect::<Checked<_>>()?,
                None => vec![step_above(steps, place, reads)?],
            });
            let from = |side: Field| find(side.need("from", "\"Rates\"")?);
            sides.push(step.list("side_inputs").map(from).collect::<Checked<_>>()?);
            reads += usize::from(is_read(step));
        }
        let mut graph = Self { inputs, sides, ..Self::default() };
        graph.sort(steps)?;
        graph.mark_side_only();
        graph.mark_unbounded(steps);
        Ok(graph)
    }

    /// As indices into the job's steps.
    pub(super) fn inputs(&self, place: usize) -> Vec<usize> {
        self.inputs[place].iter().map(|&input| self.ranks[input]).collect()
    }

    pub(super) fn sides(&self, place: usize) -> impl Iterator<Item = usize> {
        self.sides[place].iter().map(|&side| self.ranks[side])
    }

    /// Whether all that the step makes ends up in side inputs.
    pub(super) fn is_side_only(&self, place: usize) -> bool {
        self.side_only[place]
    }

    /// Whether a read with a `rate` lies behind the step's main input.
    pub(super) fn is_unbounded(&self, place: usize) -> bool {
        self.unbounded[place]
    }

    fn before(&self, place: usize) -> impl Iterator<Item = usize> {
        self.inputs[place].iter().chain(&self.sides[place]).copied()
    }

    fn sort(&mut self, steps: &[Field]) -> Checked<()> {
        let places = 0..steps.len();
        if places.clone().all(|place| self.before(place).all(|earlier| earlier < place)) {
            (self.order, self.ranks) = (places.clone().collect(), places.collect());
            return Ok(());
        }
        let mut readers = vec![Vec::new(); steps.len()];
        for place in places.clone() {
            self.before(place).for_each(|earlier| readers[earlier].push(place));
        }
        let mut waiting: Vec<_> = places.clone().map(|place| self.before(place).count()).collect();
        let mut ready: BinaryHeap<_> = places.clone().filter(|&place| waiting[place] == 0).map(Reverse).collect();
        self.ranks = vec![0; steps.len()];
        while let Some(Reverse(place)) = ready.pop() {
            self.ranks[place] = self.order.len();
            self.order.push(place);
            for &reader in &readers[place] {
                waiting[reader] -= 1;
                ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
            }
        }
        match places.clone().find(|&place| waiting[place] > 0) {
            Some(stuck) => Err(self.cycle(stuck, &waiting, steps)),
            None => Ok(()),
        }
    }

    /// Each step that is still waiting reads another that is, so a long enough walk back ends inside a cycle.
    fn cycle(&self, stuck: usize, waiting: &[usize], steps: &[Field]) -> Problem {
        let walk =
            |from| std::iter::successors(Some(from), |&place| self.before(place).find(|&input| waiting[input] > 0));
        let start = walk(stuck).nth(steps.len()).unwrap_or(stuck);
        let mut members: Vec<_> =
            [start].into_iter().chain(walk(start).skip(1).take_while(|&place| place != start)).collect();
        members.sort_unstable();
        let first = steps[members[0]];
        let names = members.iter().map(|&place| format!("`{}`", steps[place].child("name").as_text())).collect();
        let node = first.get("input").or(first.get("side_inputs")).unwrap_or(first);
        node.problem(format!("the inputs of {} form a cycle", listed(names)))
            .help("no step may read its own output, however indirectly")
    }

    fn mark_side_only(&mut self) {
        let mut is_read_at_all = vec![false; self.order.len()];
        let mut feeds_main = vec![false; self.order.len()];
        self.side_only = vec![false; self.order.len()];
        for &place in self.order.iter().rev() {
            let side_only = is_read_at_all[place] && !feeds_main[place];
            self.inputs[place].iter().for_each(|&input| feeds_main[input] |= !side_only);
            self.before(place).for_each(|earlier| is_read_at_all[earlier] = true);
            self.side_only[place] = side_only;
        }
    }

    fn mark_unbounded(&mut self, steps: &[Field]) {
        self.unbounded = steps.iter().map(|step| step.get("rate").is_some()).collect();
        for &place in &self.order {
            self.unbounded[place] |= self.inputs[place].iter().any(|&input| self.unbounded[input]);
        }
    }
}

fn is_read(step: Field) -> bool {
    step.value::<StepKind>("kind") == StepKind::Read
}

fn step_above(steps: &[Field], place: usize, reads_above: usize) -> Checked<usize> {
    let name = steps[place].child("name");
    match place.checked_sub(1) {
        None => {
            let problem = name.problem(format!("step `{}` is the first, so it has no input", name.as_text()));
            Err(problem.help("make it a source with `kind = \"read\"`, or name its `input`"))
        }
        Some(above) if reads_above > 1 && is_read(steps[above]) => {
            let problem =
                name.problem(format!("step `{}` is below a second read, so it needs an `input`", name.as_text()));
            Err(problem.help(format!("say which it reads, as in `input = {}`", steps[above].child("name").to_value())))
        }
        Some(above) => Ok(above),
    }
}
