//! Tokens, browser sessions and the audit log.

use fabricbench_model::Timestamp;
use fabricbench_model::access::{AuditEntry, Token};
use fabricbench_model::listing::Page;

use crate::listing::bad_cursor;
use crate::sql::{Sql, json};
use crate::{Change, Error, Result, Store, Tx, secret};

const SELECT_TOKENS: &str = "SELECT t.id, t.name, t.role, t.created_at, t.created_by, \
    t.expires_at, t.revoked_at FROM tokens t";

#[derive(sqlx_macros::FromRow)]
struct TokenRow {
    id: String,
    name: String,
    role: String,
    created_at: i64,
    created_by: String,
    expires_at: Option<i64>,
    revoked_at: Option<i64>,
}

#[derive(sqlx_macros::FromRow)]
struct AuditRow {
    seq: i64,
    body: String,
}

fn token(row: TokenRow) -> Result<Token> {
    let TokenRow { id, name, role, created_at, created_by, expires_at, revoked_at } = row;
    Ok(Token {
        id,
        name,
        role: role.parse()?,
        created_at: Timestamp(created_at),
        created_by,
        expires_at: expires_at.map(Timestamp),
        revoked_at: revoked_at.map(Timestamp),
    })
}

impl Tx {
    /// Stores a token under the hash of its secret. It replaces, with its sessions, one of the same
    /// id that has another secret. A secret that is already known changes nothing, so that a
    /// revoked one stays revoked.
    pub async fn put_token(&mut self, token: &Token, secret: &str) -> Result<()> {
        let hash = secret::hash(secret);
        let replaced = Sql::new("DELETE FROM tokens WHERE id = $1 AND secret <> $2");
        self.execute(replaced.bind(token.id.as_str()).bind(hash.as_str())).await?;
        let row = [
            token.id.as_str().into(),
            hash.into(),
            token.name.as_str().into(),
            token.role.as_str().into(),
            token.created_at.into(),
            token.created_by.as_str().into(),
            token.expires_at.into(),
            token.revoked_at.into(),
        ];
        self.announce(Change::Tokens);
        let insert = "INSERT INTO tokens
            (id, secret, name, role, created_at, created_by, expires_at, revoked_at)";
        self.insert(insert, vec![row], crate::dictionary::IF_NEW).await.map(drop)
    }

    pub async fn revoke_token(&mut self, id: &str, now: Timestamp) -> Result<()> {
        let sql = Sql::new("UPDATE tokens SET revoked_at = COALESCE(revoked_at, $1) WHERE id = $2");
        if self.execute(sql.bind(now).bind(id)).await? == 0 {
            return Err(Error::NotFound(format!("there is no token `{id}`")));
        }
        self.announce(Change::Tokens);
        Ok(())
    }

    /// Returns the session's secret. It acts as the token for as long as both are valid.
    pub async fn open_session(
        &mut self,
        token_id: &str,
        now: Timestamp,
        expires_at: Timestamp,
    ) -> Result<String> {
        self.execute(Sql::new("DELETE FROM sessions WHERE expires_at <= $1").bind(now)).await?;
        let session = secret::generate("fbs");
        let sql =
            Sql::new("INSERT INTO sessions (secret, token_id, expires_at) VALUES ($1, $2, $3)");
        self.execute(sql.bind(secret::hash(&session)).bind(token_id).bind(expires_at)).await?;
        Ok(session)
    }

    pub async fn close_session(&mut self, session: &str) -> Result<()> {
        let sql = Sql::new("DELETE FROM sessions WHERE secret = $1").bind(secret::hash(session));
        self.execute(sql).await.map(drop)
    }

    pub async fn audit(&mut self, entry: &AuditEntry) -> Result<()> {
        let sql = Sql::new("INSERT INTO audit (seq, body) VALUES ($1, $2)")
            .bind(self.next("audit").await?);
        self.execute(sql.bind(json(entry)?)).await.map(drop)
    }
}

impl Store {
    /// The newest first, with those that have expired or been revoked.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        let sql = Sql::new(SELECT_TOKENS).and("ORDER BY t.created_at DESC, t.id");
        sql.all(self.reader()).await?.into_iter().map(token).collect()
    }

    /// The token with this secret, if it is valid at `now`.
    pub async fn token_by_secret(&self, secret: &str, now: Timestamp) -> Result<Option<Token>> {
        let sql = Sql::new(SELECT_TOKENS).and_bind("WHERE t.secret = ?", secret::hash(secret));
        self.valid_token(sql, now).await
    }

    /// The token that opened this session, if both are valid at `now`.
    pub async fn token_by_session(&self, session: &str, now: Timestamp) -> Result<Option<Token>> {
        let sql = Sql::new(SELECT_TOKENS)
            .and("JOIN sessions s ON s.token_id = t.id")
            .and_bind("WHERE s.secret = ?", secret::hash(session))
            .and_bind("AND s.expires_at > ?", now);
        self.valid_token(sql, now).await
    }

    async fn valid_token(&self, sql: Sql, now: Timestamp) -> Result<Option<Token>> {
        let found = sql.optional(self.reader()).await?.map(token).transpose()?;
        Ok(found.filter(|token| token.is_valid(now)))
    }

    /// The newest first. `cursor` is the `next` of the page before.
    pub async fn audit_log(&self, cursor: Option<&str>, limit: u32) -> Result<Page<AuditEntry>> {
        let before = cursor.map(str::parse::<i64>).transpose().map_err(|_| bad_cursor())?;
        let sql = Sql::new("SELECT seq, body FROM audit")
            .and_some("WHERE seq < ?", before)
            .and_bind("ORDER BY seq DESC LIMIT ?", limit);
        let rows: Vec<AuditRow> = sql.all(self.reader()).await?;
        Ok(Page {
            // Entries are numbered from 1, with no gaps.
            next: rows.last().filter(|row| row.seq > 1).map(|row| row.seq.to_string()),
            items: rows
                .iter()
                .map(|row| serde_json::from_str(&row.body))
                .collect::<Result<_, _>>()?,
        })
    }
}
