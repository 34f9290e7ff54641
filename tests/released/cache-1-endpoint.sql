PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
INSERT INTO "replies" VALUES('a973627b88fb96b7:43ffbbf4e0fbf766340e4ec8ad6baee951be23fa2a9889a884a231f975fbbfb0','{"text": "{\"winner\": \"A\"}", "finish_reason": "stop", "refused": false, "prompt_tokens": 100, "completion_tokens": 7}');
INSERT INTO "replies" VALUES('a973627b88fb96b7:e505168f7d28e697e4b260fffdbcec474778665e277cca0a8aa820ebc52fb0b0','{"text": "{\"winner\": \"A\"}", "finish_reason": "stop", "refused": false, "prompt_tokens": 100, "completion_tokens": 7}');
INSERT INTO "replies" VALUES('a973627b88fb96b7:9a9d6cdc4311d4609ab80d1ce5bdd7d4be701a3bd14f6a1d90d4eb263b966e69','{"text": "{\"winner\": \"B\"}", "finish_reason": "stop", "refused": false, "prompt_tokens": 100, "completion_tokens": 7}');
INSERT INTO "replies" VALUES('a973627b88fb96b7:55b6fa63b3a335ccb0b668524b3ca656828eb7b2337111d295c63a5ef1be2a59','{"text": "{\"winner\": \"B\"}", "finish_reason": "stop", "refused": false, "prompt_tokens": 100, "completion_tokens": 7}');
COMMIT;
