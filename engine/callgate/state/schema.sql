-- Format 1. A weight is high * 10^15 + low, since it may not fit in 64 bits.

CREATE TABLE records (
    grp BLOB, name BLOB, version TEXT, value TEXT, written REAL, expires REAL,
    PRIMARY KEY (grp, name)
) WITHOUT ROWID;
CREATE INDEX records_by_expiry ON records (expires);

CREATE TABLE entries (
    grp BLOB, name BLOB, holder TEXT, high INTEGER, low INTEGER, expires REAL,
    PRIMARY KEY (grp, name, holder)
) WITHOUT ROWID;
CREATE INDEX entries_by_window ON entries (grp, name, expires);
CREATE INDEX entries_by_expiry ON entries (expires);

-- Each window's total, kept by the triggers. A window that weighs nothing has no row.
CREATE TABLE totals (
    grp BLOB, name BLOB, high INTEGER, low INTEGER,
    PRIMARY KEY (grp, name)
) WITHOUT ROWID;

CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO totals VALUES (NEW.grp, NEW.name, NEW.high, NEW.low)
    ON CONFLICT (grp, name) DO UPDATE SET
        high = high + NEW.high + (low + NEW.low) / 1000000000000000,
        low = (low + NEW.low) % 1000000000000000;
END;

CREATE TRIGGER entry_dropped AFTER DELETE ON entries BEGIN
    DELETE FROM totals WHERE grp = OLD.grp AND name = OLD.name AND high = OLD.high AND low = OLD.low;
    UPDATE totals SET
        high = high - OLD.high - (low < OLD.low),
        low = low - OLD.low + (low < OLD.low) * 1000000000000000
    WHERE grp = OLD.grp AND name = OLD.name;
END;
