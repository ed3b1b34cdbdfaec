-- A journal as format 1 wrote it. Every later release must open it, so it never changes.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE bars (
        time INTEGER NOT NULL, symbol TEXT NOT NULL, timeframe TEXT NOT NULL, warmup INTEGER NOT NULL,
        record TEXT NOT NULL, PRIMARY KEY (timeframe, symbol, time)
    ) WITHOUT ROWID;
INSERT INTO "bars" VALUES(1767268800000,'BTC/USDT:USDT','1m',0,'[[1767268800000,0.30000000000000004,1e-9,0.3333333333333333,60000.1,5.0],{"funding":[[1767268800000,0.0001]]}]');
CREATE TABLE cycles (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "cycles" VALUES(1,'{"number":1,"time":1767268800000,"state":"done","model":"model","error":"","candidates":{},"notes":[],"system_prompt":"","user_prompt":"","reply":"","finish_reason":"","thinking":"","reasoning":"","decisions":[{"symbol":"BTC/USDT:USDT","action":"open_long","result":"filled","why":"","detail":"","reasoning":"","leverage":null,"size_usd":null,"stop_loss":null,"take_profit":null,"confidence":null,"price":null,"command_id":""}],"input_tokens":0,"output_tokens":0,"day_tokens":0,"seconds":0.0}');
CREATE TABLE days (
        time INTEGER PRIMARY KEY, trades INTEGER NOT NULL, wins INTEGER NOT NULL,
        net_pnl REAL NOT NULL, commission REAL NOT NULL, funding REAL NOT NULL
    );
INSERT INTO "days" VALUES(1767225600000,1,1,5.0,0.5,-0.5);
CREATE TABLE equity (time INTEGER PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "equity" VALUES(1767268800000,'[10000.0,10005.0]');
CREATE TABLE events (
        time INTEGER NOT NULL, runner TEXT NOT NULL, digest TEXT NOT NULL, record TEXT NOT NULL,
        UNIQUE (runner, time, digest)
    );
INSERT INTO "events" VALUES(1767268800000,'BTC/USDT:USDT/long','eb8bb54da628754f','{"type":"note","time":1767268800000,"data":{"text":"a \"quote\", a NUL \u0000 and 🚀"}}');
CREATE TABLE fills (
        time INTEGER NOT NULL, runner TEXT NOT NULL, trade_id TEXT NOT NULL, role TEXT NOT NULL, record TEXT NOT NULL,
        UNIQUE (runner, trade_id, role)
    );
INSERT INTO "fills" VALUES(1767268800000,'BTC/USDT:USDT/long','1','entry','{"symbol":"BTC/USDT:USDT","trade_id":"1","order_id":"55","client_id":"lb1","side":"buy","leg":null,"quantity":"0.010","price":"60000.1","fee":"0.24","time":1767268800000,"forced":null}');
CREATE TABLE funding (
        time INTEGER NOT NULL, symbol TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, UNIQUE (time, symbol, id)
    );
INSERT INTO "funding" VALUES(1767268800000,'BTC/USDT:USDT','f1','{"id":"f1","symbol":"BTC/USDT:USDT","amount":"-0.06","time":1767268800000}');
CREATE TABLE prompts (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "prompts" VALUES(1,'["rules","prices"]');
CREATE TABLE pruned (id INTEGER PRIMARY KEY, kept_from INTEGER NOT NULL);
CREATE TABLE trades (
        time INTEGER NOT NULL, runner TEXT NOT NULL, key TEXT NOT NULL, record TEXT NOT NULL, UNIQUE (runner, key)
    );
INSERT INTO "trades" VALUES(1767268800000,'BTC/USDT:USDT/long','p1/1','{"position_id":"p1","side":"long","entry_time":1767268200000,"entry_price":100.0,"exit_time":1767268800000,"exit_price":101.0,"size_usd":600.0,"stop_loss":95.0,"take_profit":null,"exit_reason":"take_profit","pnl":6.0,"pnl_percent":1.0,"commission":0.5,"funding":-0.5,"net_pnl":5.0,"tag":null,"display":null,"symbol":"BTC/USDT:USDT"}');
CREATE INDEX fills_by_time ON fills (time);
CREATE INDEX trades_by_time ON trades (time);
CREATE INDEX trades_by_runner ON trades (runner, time);
CREATE INDEX events_by_time ON events (time);
CREATE TRIGGER forget_prompts AFTER INSERT ON prompts BEGIN
        DELETE FROM prompts WHERE number <= NEW.number - 10000;
    END;
CREATE TRIGGER total_trade AFTER INSERT ON trades BEGIN
        INSERT INTO days VALUES (
            NEW.time - NEW.time % 86400000, 1, json_extract(NEW.record, '$.net_pnl') > 0,
            json_extract(NEW.record, '$.net_pnl'), json_extract(NEW.record, '$.commission'),
            json_extract(NEW.record, '$.funding')
        ) ON CONFLICT (time) DO UPDATE SET
            trades = trades + 1, wins = wins + excluded.wins, net_pnl = net_pnl + excluded.net_pnl,
            commission = commission + excluded.commission, funding = funding + excluded.funding;
    END;
COMMIT;
