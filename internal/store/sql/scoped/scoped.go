// Package scoped is the only way to a tenant's rows. It writes the condition on
// the tenant itself, and keeps the database to itself, so no query can leave it out.
package scoped

import (
	"context"
	"database/sql"
	"strings"
)

// Rows are one tenant's rows in tables whose first column is tenant. A condition
// is SQL over one table's columns, with ? for its arguments, and may be empty.
type Rows struct {
	db     *sql.DB
	tenant string
}

// Of returns a tenant's rows.
func Of(db *sql.DB, tenant string) Rows { return Rows{db, tenant} }

func where(condition string) string {
	if condition == "" {
		return ` WHERE tenant = ?`
	}
	return ` WHERE tenant = ? AND (` + condition + `)`
}

// Query selects rows of one table. Order may end in a LIMIT.
type Query struct{ Columns, Table, Where, Order string }

// Select calls scan for each row.
func (r Rows) Select(ctx context.Context, q Query, scan func(into func(...any) error) error, args ...any) error {
	statement := `SELECT ` + q.Columns + ` FROM ` + q.Table + where(q.Where)
	if q.Order != "" {
		statement += ` ORDER BY ` + q.Order
	}
	rows, err := r.db.QueryContext(ctx, statement, append([]any{r.tenant}, args...)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows.Scan); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Put stores a row, given its columns after the tenant, in place of any with
// the same key. Every key of every table must begin with the tenant.
func (r Rows) Put(ctx context.Context, table string, values ...any) error {
	return r.exec(ctx, `INSERT OR REPLACE INTO `+table+` VALUES (?`+strings.Repeat(", ?", len(values))+`)`, values)
}

// Insert is Put, but fails if the key is taken.
func (r Rows) Insert(ctx context.Context, table string, values ...any) error {
	return r.exec(ctx, `INSERT INTO `+table+` VALUES (?`+strings.Repeat(", ?", len(values))+`)`, values)
}

// Set changes one column of the rows that meet the condition.
func (r Rows) Set(ctx context.Context, table, column string, value any, condition string, args ...any) error {
	_, err := r.db.ExecContext(ctx, `UPDATE `+table+` SET `+column+` = ?`+where(condition), append([]any{value, r.tenant}, args...)...)
	return err
}

// Delete removes the rows that meet the condition.
func (r Rows) Delete(ctx context.Context, table, condition string, args ...any) error {
	return r.exec(ctx, `DELETE FROM `+table+where(condition), args)
}

func (r Rows) exec(ctx context.Context, statement string, args []any) error {
	_, err := r.db.ExecContext(ctx, statement, append([]any{r.tenant}, args...)...)
	return err
}
