//! The unbiased sampler: sequential Monte Carlo, with the masks as the proposal.
//!
//! Take five fair bits and the language `00000|1....`. The mask allows both first bits, so half of the particles start with `0`.
//! Each later step allows those only half of the mass, and the others all of it. They end with weights of 1/16 against 1, and
//! one particle is drawn by weight: `00000` comes once in 17 times, as the model would have it, and not every other time.
//!
//! A request's particles move in *stages*: each makes its next choice, and then waits for the others. So the result does not
//! depend on what else is in the batch. When the weights are worth fewer than half of the particles, those are resampled.
//! Particles with the same tokens are *twins* in one slot. They share its cache and its rows, and only draw for themselves.

use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use super::{Scheduler, Slot};
use crate::error::catch_bugs;
use crate::runner::{Cache, Choice, Runner, Sampler};
use crate::sequence::Sequence;
use crate::{Error, Finish, Timing, Unbiased};

/// What the particles of one request have in common.
pub(super) struct Population {
    /// Each stage's noise branches from this.
    noise: Sampler,
    stages: usize,
    least_effective_size: f64,
    resamplings: usize,
    timing: Timing,
    cached_tokens: usize,
}

/// A sequence, and the place of the slot that it comes from.
type Particle = (usize, Sequence);

impl Population {
    /// Gives the first particle its twins.
    pub(super) fn start(first: &mut Sequence, count: usize) -> (Self, Vec<Sequence>) {
        let (noise, timing) = (first.sampler(), take(&mut first.timing));
        let mut twins = vec![first.clone(); count - 1];
        let population =
            Self { noise, stages: 0, least_effective_size: count as f64, resamplings: 0, timing, cached_tokens: 0 };
        population.give_noise([first].into_iter().chain(&mut twins));
        (population, twins)
    }

    /// Two copies of one particle have to go their own ways.
    fn give_noise<'a>(&self, particles: impl Iterator<Item = &'a mut Sequence>) {
        for (index, particle) in (1..).zip(particles) {
            particle.draw_from(self.noise.branch(self.stages).branch(index));
        }
    }

    /// Ends a stage. Once all `particles` have ended, it leaves only the one that is drawn.
    fn weigh(&mut self, particles: &mut Vec<Particle>) -> Result<(), Error> {
        self.stages += 1;
        for (_, particle) in particles.iter_mut() {
            self.timing = self.timing.plus(take(&mut particle.timing));
            self.cached_tokens = self.cached_tokens.max(particle.usage.cached_tokens);
        }
        let log_weights = Vec::from_iter(particles.iter().map(|(_, particle)| particle.log_weight()));
        let most = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        if !most.is_finite() {
            return Err(Error::BadLogits);
        }
        let weights = Vec::from_iter(log_weights.iter().map(|log_weight| (log_weight - most).exp()));
        let (count, total) = (particles.len(), weights.iter().sum::<f64>());
        let effective_size = total * total / weights.iter().map(|weight| weight * weight).sum::<f64>();
        self.least_effective_size = self.least_effective_size.min(effective_size);
        let uniform = self.noise.branch(self.stages).branch(0).uniform();

        if particles.iter().all(|(_, particle)| particle.finish().is_some()) {
            let whole =
                particles.iter().zip(&weights).filter(|((_, particle), _)| particle.finish() == Some(Finish::Stop));
            let unbiased = Unbiased {
                particles: count,
                probability_valid: (whole.fold(0.0, |sum, (_, weight)| sum + weight) / count as f64 * most.exp())
                    .min(1.0),
                effective_sample_size: self.least_effective_size.max(1.0),
                resamplings: self.resamplings,
            };
            let (parent, mut drawn) = particles.swap_remove(systematic(&weights, 1, uniform)[0]);
            (drawn.timing, drawn.usage.cached_tokens) = (self.timing, self.cached_tokens);
            drawn.usage.forward_passes = self.stages;
            drawn.be_drawn(unbiased)?;
            *particles = vec![(parent, drawn)];
            return Ok(());
        }
        if 2.0 * effective_size < count as f64 {
            *particles =
                systematic(&weights, count, uniform).into_iter().map(|index| particles[index].clone()).collect();
            for (_, particle) in particles.iter_mut() {
                particle.set_log_weight(most + (total / count as f64).ln());
            }
            self.resamplings += 1;
        }
        self.give_noise(particles.iter_mut().map(|(_, particle)| particle));
        Ok(())
    }
}

/// `count` places in ascending order, each as often as its share of the `weights`, but for rounding.
fn systematic(weights: &[f64], count: usize, uniform: f64) -> Vec<usize> {
    let (gap, mut index, mut passed) = (weights.iter().sum::<f64>() / count as f64, 0, weights[0]);
    let place = |draw: usize| {
        while passed <= (draw as f64 + uniform) * gap && index + 1 < weights.len() {
            index += 1;
            passed += weights[index];
        }
        index
    };
    (0..count).map(place).collect()
}

impl<R: Runner> Scheduler<R> {
    /// Ends the stage of each request whose particles all wait.
    pub(super) fn end_stages(&mut self) {
        for id in Vec::from_iter(self.populations.keys().copied()) {
            let own = self.slots.partition_point(|slot| slot.id < id)..self.slots.partition_point(|slot| slot.id <= id);
            if self.slots[own.clone()].iter().all(|slot| slot.waits_for_its_stage() && slot.failure.is_none()) {
                let parents = Vec::from_iter(self.slots.drain(own.clone()));
                let children = self.next_stage(id, parents);
                self.slots.splice(own.start..own.start, children);
            }
        }
    }

    fn next_stage(&mut self, id: usize, parents: Vec<Slot<R::Cache>>) -> Vec<Slot<R::Cache>> {
        let (mut particles, mut caches, mut is_oversized) = (Vec::new(), Vec::new(), false);
        for (place, parent) in parents.into_iter().enumerate() {
            particles.extend([parent.sequence].into_iter().chain(parent.twins).map(|particle| (place, particle)));
            caches.push((parent.cache, parent.read));
            is_oversized |= parent.is_oversized;
        }
        let last_resort = particles[0].1.clone();
        let population = self.populations.get_mut(&id).expect("its particles are here");
        if let Err(error) = catch_bugs(|| population.weigh(&mut particles)) {
            return vec![Slot { failure: Some(error), ..Slot::new(id, last_resort) }];
        }
        if particles[0].1.particles().is_none() {
            self.populations.remove(&id);
        }

        let mut children = Vec::<(usize, Slot<R::Cache>)>::new();
        for (parent, particle) in particles {
            let mut siblings = children.iter_mut().rev().take_while(|(other, _)| *other == parent);
            match siblings.find(|(_, slot)| slot.sequence.is_still_like(&particle)) {
                Some((_, slot)) => slot.twins.push(particle),
                None => children.push((parent, Slot { is_oversized, ..Slot::new(id, particle) })),
            }
        }
        for siblings in children.chunk_by_mut(|a, b| a.0 == b.0) {
            let ((Some(mut cache), read), [others @ .., (_, last)]) = (take(&mut caches[siblings[0].0]), siblings)
            else {
                continue;
            };
            for (_, slot) in others {
                (slot.cache, slot.read) =
                    (Some(cache.fork(cache.checkpoint(slot.kept_of(&read).min(cache.len())))), read.clone());
            }
            cache.restore(cache.checkpoint(last.kept_of(&read).min(cache.len())));
            (last.cache, last.read) = (Some(cache), read);
        }
        children.into_iter().map(|(_, slot)| slot).collect()
    }
}

impl<C: Cache> Slot<C> {
    pub(super) fn waits_for_its_stage(&self) -> bool {
        self.sequence.particles().is_some() && (self.has_stepped || self.sequence.finish().is_some())
    }

    /// The twins share the slot's `own` answers, of which those about forced tokens come first, and only have their own `draws`.
    pub(super) fn advance_twins(
        &mut self,
        span: &Range<usize>,
        own: &[Choice],
        draws: &mut std::vec::IntoIter<Result<Choice, Error>>,
    ) -> Result<(), Error> {
        let Some(each) = draws.len().checked_div(self.twins.len()) else { return Ok(()) };
        let (of_forced, of_choices) = own.split_at(own.len() - each);
        for twin in &mut self.twins {
            let mut choices = of_forced.to_vec();
            for (shared, drawn) in of_choices.iter().zip(&mut *draws) {
                let Choice { token, scores, .. } = drawn?;
                choices.push(Choice { token, rival: shared.rival, scores: scores.or_else(|| shared.scores.clone()) });
            }
            twin.advance(span.clone(), choices, Duration::ZERO)?;
        }
        Ok(())
    }
}
