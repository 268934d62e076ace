//! Answers a call with a result that is known already: in a replay, and after `approve --send`.

use async_trait::async_trait;

use super::gate::Gate;
use super::send::Timeout;
use super::serve::Conversation;
use crate::replay::{Answer, RecordedResult, Recording};
use ctxfs_core::action::{Exit, Failure, Output, Request};
use ctxfs_core::approval::SentCall;
use ctxfs_core::blocking;

impl Conversation {
    pub async fn hand_over(
        &mut self,
        gate: &Gate<'_>,
        sent: SentCall,
        timeout: Timeout,
    ) -> Result<u8, Failure> {
        let SentCall { exit, stdout, stderr } = sent;
        let stderr = Some(
            stderr + "note: a person approved this call and sent it; it was not sent again.\n",
        );
        let playback = Playback {
            result: RecordedResult { exit, stderr, ..RecordedResult::default() },
            stdout,
        };
        let recorded = self.record_call(gate, &[], true).await?;
        Ok(self.perform(gate, recorded, &[], Box::new(playback), timeout).await)
    }

    /// `live` is sent only if it stays within ctxfs. No person is asked, and no cap is used up.
    pub async fn replay(
        &mut self,
        recording: &Recording,
        gate: &Gate<'_>,
        live: Box<dyn Request>,
        timeout: Timeout,
    ) -> Result<u8, Failure> {
        let path = gate.action.path();
        let (request, is_replayed): (Box<dyn Request>, _) =
            match recording.answer(&path, &gate.recorded_arguments()) {
                Ok(Answer::Live) => (live, false),
                Ok(Answer::Result(result)) => {
                    let store = recording.store.clone();
                    let output = result.output.clone();
                    let stdout = blocking::run(move || store.output_if_kept(&output)).await?;
                    let Some(stdout) = stdout else {
                        let why = recording.lacks_result(&path);
                        return Err(gate.refuse("not recorded", &why).await);
                    };
                    (Box::new(Playback { result, stdout }), true)
                }
                Ok(Answer::Waiting) => return Err(Failure::still_waiting()),
                Ok(Answer::Denied(reason)) => {
                    return Err(gate.refuse_for_person(reason.as_deref()).await);
                }
                Ok(Answer::OverLimit) => {
                    return Err(gate.refuse_for_limit("it was in the recorded run").await);
                }
                Err(why) => return Err(gate.refuse("not recorded", &why).await),
            };
        let recorded = self.record_call(gate, &[], is_replayed).await?;
        Ok(self.perform(gate, recorded, &[], request, timeout).await)
    }
}

struct Playback {
    result: RecordedResult,
    stdout: Vec<u8>,
}

#[async_trait]
impl Request for Playback {
    fn preview(&self) -> String {
        String::new()
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        let RecordedResult { exit, status, stderr, error, .. } = self.result;
        status.inspect(|status| output.status(*status));
        output.stdout(&self.stdout).await;
        output.stderr(stderr.unwrap_or_default().as_bytes()).await;
        if exit == 0 {
            return Ok(());
        }
        let exit = Exit::from_code(exit).unwrap_or(Exit::Unreachable);
        Err(Failure { status, ..Failure::new(exit, error.unwrap_or_default()) })
    }
}
