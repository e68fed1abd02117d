//! tmp
mod scoring;
use crate::*;
impl Engine {
    /// tmp
    pub fn tmp_score(&self, questions: Vec<(Option<String>, String, String, Vec<String>)>) -> Result<Vec<f64>, Error> {
        let mut scheduler = self.scheduler(false)?;
        let mut out = Vec::new();
        let (mut running, mut questions) = (0, questions.into_iter());
        loop {
            while running < 24
                && let Some((system, user, opening, replies)) = questions.next()
            {
                let messages = Vec::from_iter(system.map(Message::system).into_iter().chain([Message::user(user)]));
                for s in (scoring::Question { messages, opening, replies }).sequences(self)? {
                    scheduler.add(out.len(), s);
                    out.push(0.0);
                    running += 1;
                }
            }
            if running == 0 {
                return Ok(out);
            }
            scheduler.step();
            while let Some(f) = scheduler.take_finished() {
                if let Some(e) = f.failure {
                    return Err(e);
                }
                out[f.id] = scoring::log_probability(&f.sequence);
                running -= 1;
            }
        }
    }
}
