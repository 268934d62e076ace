//! One connection, used by one thread at a time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use futures_util::future::try_join;
use tokio_postgres::{Client, Row, Statement};

use super::dial::{Dialer, Fault, answer};
use super::presence::CHANNEL;
use super::runtime::Runtime;
use super::values::{numbered_with_dollars, references, type_of};
use crate::sql::Param;
use ctxfs_core::error::Result;

/// PostgreSQL takes notifications of up to 8,000 bytes.
const MAX_NOTICE_BYTES: usize = 7000;

pub struct Connection {
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    runtime: Runtime,
    /// That of the presence, when this was made.
    pub(super) era: u64,
    receipt: Cell<Receipt>,
    in_transaction: Cell<bool>,
    fault: Cell<Option<Fault>>,
    notices: RefCell<Vec<String>>,
}

/// Names one transaction. A transaction's own id would not do: after a crash, it is used again.
#[derive(Clone, Copy)]
pub struct Receipt {
    pub connection: i64,
    pub serial: i64,
}

impl Connection {
    pub(super) fn open(dialer: &Dialer, era: u64) -> Result<Self> {
        let runtime = Runtime::inline()?;
        let (client, _task) = runtime.wait(dialer.connect(|_| {})).map_err(|(error, _)| error)?;
        let receipt = Cell::new(Receipt { connection: fastrand::i64(0..), serial: 0 });
        Ok(Self {
            client,
            statements: RefCell::default(),
            runtime,
            era,
            receipt,
            in_transaction: Cell::default(),
            fault: Cell::default(),
            notices: Default::default(),
        })
    }

    pub fn query(&self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        self.wait(self.client.query(&self.statement(sql, params)?, &references(params)))
    }

    pub fn execute(&self, sql: &str, params: &[Param]) -> Result<usize> {
        let statement = self.statement(sql, params)?;
        Ok(self.wait(self.client.execute(&statement, &references(params)))? as usize)
    }

    /// Several statements that take no values.
    pub fn script(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    /// Has every other daemon hear a line of text if this transaction commits.
    pub fn notify(&self, line: &str) {
        let mut notices = self.notices.borrow_mut();
        match notices.last_mut().filter(|last| last.len() + line.len() < MAX_NOTICE_BYTES) {
            Some(last) => last.extend(["\n", line]),
            None => notices.push(line.into()),
        }
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        self.fault.get()
    }

    pub(super) fn begin(&self, keys: impl Iterator<Item = i64>) -> Result<()> {
        self.receipt.update(|last| Receipt { serial: last.serial + 1, ..last });
        self.in_transaction.set(true);
        let keys = [self.receipt.get().connection].into_iter().chain(keys);
        let locks: String =
            keys.map(|key| format!("; SELECT pg_advisory_xact_lock({key})")).collect();
        self.script(&format!("BEGIN{locks}"))
    }

    /// Gives the transaction's receipt if the connection broke, so that its fate is unknown.
    pub(super) fn commit(&self) -> Result<Option<Receipt>> {
        let sql = format!(
            "WITH receipt AS (
                 INSERT INTO receipts VALUES (?1, ?2, now())
                 ON CONFLICT (link) DO UPDATE SET serial = excluded.serial, made = excluded.made)
             SELECT pg_notify('{CHANNEL}', current_setting('ctxfs.daemon') || ' ' || notice)
             FROM unnest(CAST(?3 AS TEXT[])) AS notice"
        );
        let last = self.statement(&sql, &[])?;
        let receipt = self.receipt.get();
        let notices = self.notices.take();
        // Both go out together. If the first fails, the second rolls back.
        let answered = self.wait(try_join(
            self.client.execute(&last, &[&receipt.connection, &receipt.serial, &notices]),
            self.client.batch_execute("COMMIT"),
        ));
        if self.fault() == Some(Fault::Lost) {
            return Ok(Some(receipt));
        }
        answered?;
        self.in_transaction.set(false);
        Ok(None)
    }

    /// Undoes what was not committed, and says whether the connection can be used again.
    pub(super) fn reset(&self) -> bool {
        self.notices.take();
        self.fault.take() != Some(Fault::Lost)
            && (!self.in_transaction.take() || self.script("ROLLBACK").is_ok())
    }

    fn statement(&self, sql: &str, params: &[Param]) -> Result<Statement> {
        if let Some(known) = self.statements.borrow().get(sql) {
            return Ok(known.clone());
        }
        let types: Vec<_> = params.iter().map(type_of).collect();
        let new = self.wait(self.client.prepare_typed(&numbered_with_dollars(sql), &types))?;
        self.statements.borrow_mut().insert(sql.into(), new.clone());
        Ok(new)
    }

    fn wait<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        self.runtime.wait(answer(request)).map_err(|(error, fault)| {
            self.fault.set(fault.or(self.fault()));
            error
        })
    }
}
