SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.board_batches (
    board_id character varying NOT NULL,
    number integer NOT NULL,
    digest character varying NOT NULL,
    added integer NOT NULL,
    vote_count integer NOT NULL,
    retracted integer,
    column_names json NOT NULL,
    catalog bytea NOT NULL
);
CREATE TABLE public.board_events (
    board_id character varying NOT NULL,
    number integer NOT NULL,
    kind character varying NOT NULL,
    revision integer NOT NULL,
    request character varying,
    data bytea NOT NULL
);
CREATE TABLE public.board_results (
    board_id character varying NOT NULL,
    variant character varying NOT NULL,
    revision integer NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.board_settings (
    board_id character varying NOT NULL,
    revision integer NOT NULL,
    pinned_revision integer,
    data bytea NOT NULL
);
CREATE TABLE public.board_votes (
    board_id character varying NOT NULL,
    batch integer NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.boards (
    id character varying NOT NULL,
    name character varying NOT NULL,
    name_gist character varying NOT NULL,
    revision integer NOT NULL,
    fitted_revision integer NOT NULL,
    last_event integer NOT NULL,
    last_batch integer NOT NULL,
    vote_count integer NOT NULL,
    batch_count integer NOT NULL,
    model_count integer NOT NULL,
    failures integer NOT NULL,
    changed_at double precision NOT NULL,
    retry_at double precision NOT NULL,
    stale_since double precision,
    column_names json NOT NULL,
    catalog bytea NOT NULL
);
COPY public.alembic_version (version_num) FROM stdin;
evenhand_1
\.
COPY public.board_batches (board_id, number, digest, added, vote_count, retracted, column_names, catalog) FROM stdin;
5b8b71875057856a075eea57	1	db39fcb27ad64fbeb4b962ccda21d4547bf79ea90769cc85cd4fd6856ed9676c	2	100	\N	["model_a", "model_b", "outcome", "prompt_id"]	\\x28b52ffd240e710000086410021a036e65771a036f6c6457bc3430
5b8b71875057856a075eea57	2	b33b9df45912e7d84ef034763817071a53765fd1bbe8f4374086ce66023e7417	4	4	5	["model_a", "model_b", "outcome", "prompt_id"]	\\x28b52ffd2410810000080410021a036f6c641a057468697264984c4249
5b8b71875057856a075eea57	3	eafefa544a1f59f34164f5cb3bb281a3ec66ccb507b0df8f7b35718330daaa72	6	4	\N	["model_a", "model_b", "outcome", "prompt_id"]	\\x28b52ffd2410810000080410021a036f6c641a057468697264984c4249
\.
COPY public.board_events (board_id, number, kind, revision, request, data) FROM stdin;
5b8b71875057856a075eea57	1	settings	1	86959cb1f8d5d878af3d00654e647dffd38c8bedc271b638d088bc8951b96d89	\\x28b52ffd2435a901000a0e312d663539393161383636343462120873657474696e67731801320c08eff5bed90610e8bacfd4033a02636952052a036f6c64363c7e30
5b8b71875057856a075eea57	2	batch	2	a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e	\\x28b52ffd243bd901000a0e322d32656634383263646564643112056261746368180220642801320b08f0f5bed906109095f8083a0263694a0b080112056669727374186463a7c0af
5b8b71875057856a075eea57	3	result	2	\N	\\x28b52ffd247ed50300e4060a0e332d3739333431373938616235611206726573756c74180220642801320b08f0f5bed9061088dab23d5a510a240a036e657710011a1b0974e976004b6393401967b6c15add08924021811c2ca6b8bd94406f6c6410021a1b0900408f401900408f402100408f401a036f6c6404040140038dbb292933c6922467
5b8b71875057856a075eea57	4	decision	2	bc54afb8f63f01dbf44650863f978be0b162f7ac9bc65c7f9af151019c847190	\\x28b52ffd64de00cd0c0046d859422071930e1482295c8592800ae43240d0705c241c0dc811d05143d23e2bfb3b7e76104988b5c28d448fd5abc3e70e36ff1ffba559155d8e9d03b3cb9d5a0cb419f9014f004a0046009a0eabe3f34a8b5b9dfb29f68a53599932cccf0400733141d2a132ca4fa34e0198022130b34c18ada0a83810c0058b95191b043cd446bb25815cc830536d2303f201ca3cd82793d0e960113c3830019c0c0cae18289b10700554709d107121058a111c082e958e84e6c3c9c200070d3eaea7c5dee7bedf195e03b2409f6f5fe3b13c40e23b4d6d094fe4d3e43be701f7e6e65a02fb5aea6ffb7f5f3e27ee6cb9d9df7be5195e2e6cc86b6a9e70bbe4b6c43f89cd5b727e1c9592191185464448215168c48124d220620043bd08b9606880b4b8170fa7f202e19291d2020485d4864ba5ebbaae2b315a6029c7b77d5b7a20b5f2548ee5abf00d9e33f73c559bfb522f760cb71a4e3db734d9ec9abd687abf527fee766d7e7daeb4836642121100710b7432615c1d06c4a47696818c05228cb0a8618418c180d9100dcd60c16f5f04cb555904aab99e02ca3acc281ffe1d66
5b8b71875057856a075eea57	5	pin	3	a4f69184213f7e1f4a8b3a5865efc1360fdebc3a54401a2d48d56d580b693c5d	\\x28b52ffd24339901000a0e352d323561366135396436396466120370696e180320642801320b08f0f5bed90610c89686683a02636952052a036f6c643ea3b4de
5b8b71875057856a075eea57	6	batch	4	16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4	\\x28b52ffd243ce101000a0e362d39313134386138383365646412056261746368180420682802320b08f0f5bed90610d096e9753a0263694a0c080212067365636f6e641804591c028f
5b8b71875057856a075eea57	7	retraction	5	74e596a7a35f6e2cc7fc89efd00c4e72e6b9dfe3c548e92a255748d165da9d47	\\x28b52ffd24421102000a0e372d363363353331616634393236120a72657472616374696f6e180520642801320c08f0f5bed90610f0ccdb85013a0263694a0c080212067365636f6e6418043b860447
5b8b71875057856a075eea57	8	batch	6	b1e99324505bd32da0e1f85dcf5e19a09db0481e8a15f62c41eb320304a8e927	\\x28b52ffd243ce101000a0e382d31383431326361326238636612056261746368180620682802320c08f0f5bed90610d0deee95013a0263694a0b08031205746869726418045e48fafe
\.
COPY public.board_results (board_id, variant, revision, data) FROM stdin;
5b8b71875057856a075eea57		2	\\x28b52ffd642a010d0c0054130864180121003a93010a036e65771001180120012864314d7678259899e93f399a99e93f4224098d0e13743e2ee63f1166dae67f9c14c03f195683e6e85c68dc3f216fdbb2734e28ee3f4a240974e976004b6393401165364244f1d245401967b6c15add08924021811c2ca6b8bd944052240943110e97adb44695a43f194c8747bc67abe63f214d73295104c8eb3f68646f6c64100218022002286431cd261e6a9f99c9c9bfbf21bf4a2409408f40111921408f0000e03f00e03f00e03f686442036e6577424a1c0a0012066c696e6561722a392d431cebe2361a3f4000480050057a750a69ba6982288fe43f214c2c407ed3c4ec3f192224099b99e93f117b14ae47e17aa43f19a287066b690fe73f2195ab2cc8c923ec3f31f03f414a517a3d0abf4a8a010e120c9c4a813c9c4a81bc9c4a813c1e0050e06701852002a7791343677981b188fb6126b74286b644d03664d3f0dfbce50136926a6a19c81843d058cd13f57f446d82882c23c4e400fb8061816c19bb591a4346807519280265ef3711
\.
COPY public.board_settings (board_id, revision, pinned_revision, data) FROM stdin;
5b8b71875057856a075eea57	1	\N	\\x28b52ffd24052900002a036f6c64ddf00f51
5b8b71875057856a075eea57	3	2	\\x28b52ffd646101c50d00c4162a036f6c6472d9040a2a747970652e676f6f676c65617069732e636f6d2f6576656e68616e642e76312e46697453756d6d61727912aa040864180121003a93010a036e65771001180120012864314d7678259899e93f399a99e93f4224098d0e13743e2ee63f1166dae67f9c14c03f195683e6e85c68dc3f216fdbb2734e28ee3f4a240974e976004b6393401165364244f1d245401967b6c15add08924021811c2ca6b8bd944052240943110e97adb44695a43f194c8747bc67abe63f214d73295104c8eb3f68646f6c64100218022002286431cd261e6a9f99c9c9bfbf21bf4a2409408f40111921408f0000e03f00e03f00e03f686442036e6577424a1c0a0012066c696e6561722a392d431cebe2361a3f4000480050057a750a69ba6982288fe43f214c2c407ed3c4ec3f192224099b99e93f117b14ae47e17aa43f19a287066b690fe73f2195ab2cc8c923ec3f31f03f414a517a3d0abf4a8a010e120c9c4a813c9c4a81bc9c4a813c1e0050e06701852002a7791343677981b188fb6126b74286b644d03664d3f0dfbce50136926a6a19c81843d058cd13f57f446d82882c23c4e400fb8061816c19bb591a434680759d01284cfe18ee
\.
COPY public.board_votes (board_id, batch, data) FROM stdin;
5b8b71875057856a075eea57	1	\\x28b52ffd640007d5080016db3c3a006b6733fcff73555555555555555f55adffff3f97b9fddaef3bd2f9ffffffffff6b1500000003198900000080816c2d62082f4d2d6fb5d7dd52400026002600a738ecafbbdefac425de3de2ac437c75d553329f0d0f19be3b70372f77eb5e1abcda840adc87e10105ee4bc16a2c9767bb6041028495679b45a0a9ba5617eb022d67f9ca559e72949fdce42527f9c8451e7290c7fe718f779ce3df37aef18c63fce216afb817917e74a3179de843177ad081fef39ef37ce73a973de738bfb9cd6b4ef399cb3ce6307fb9cb03a7ddc1676f70065f70054f70043f70032f70021f70010f70008f3ad49feef4a6337de94a4f3a0b00e00d72c89f2278963928971c80c93cdc2547459d950ac0c027c5301277aa01a30acaa5a20798
5b8b71875057856a075eea57	2	\\x28b52ffd248e1d0300f4040a220a0e0a046368617412067365636f6e641210080410021a036f6c641a05746869726412680a10010000001210001a2000f03f003a100200000003000000920101619201016292010163920101640700490800025cf100da00c2c0758373ae0c6ff6903c
5b8b71875057856a075eea57	3	\\x28b52ffd248ddd020064040a210a0d0a0463686174120574686972641210080410021a036f6c641a680a10010000001210001a2000f03f003a02000000030000009201016192010162920101639201016407004908b8eabaa00e200c5c3776dc54d9740235a68959
\.
COPY public.boards (id, name, name_gist, revision, fitted_revision, last_event, last_batch, vote_count, batch_count, model_count, failures, changed_at, retry_at, stale_since, column_names, catalog) FROM stdin;
5b8b71875057856a075eea57	chat	chat	6	2	8	3	104	2	3	0	1798290160.311414	0	1798290160.2157524	["model_a", "model_b", "outcome", "prompt_id"]	\\x28b52ffd2415a90000086810031a036e65771a036f6c641a0574686972643249e35b
\.
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.board_batches
    ADD CONSTRAINT board_batches_pkey PRIMARY KEY (board_id, number);
ALTER TABLE ONLY public.board_events
    ADD CONSTRAINT board_events_by_request UNIQUE (board_id, request);
ALTER TABLE ONLY public.board_events
    ADD CONSTRAINT board_events_pkey PRIMARY KEY (board_id, number);
ALTER TABLE ONLY public.board_results
    ADD CONSTRAINT board_results_pkey PRIMARY KEY (board_id, variant);
ALTER TABLE ONLY public.board_settings
    ADD CONSTRAINT board_settings_pkey PRIMARY KEY (board_id, revision);
ALTER TABLE ONLY public.board_votes
    ADD CONSTRAINT board_votes_pkey PRIMARY KEY (board_id, batch);
ALTER TABLE ONLY public.boards
    ADD CONSTRAINT boards_name_gist_key UNIQUE (name_gist);
ALTER TABLE ONLY public.boards
    ADD CONSTRAINT boards_pkey PRIMARY KEY (id);
CREATE INDEX board_batches_by_digest ON public.board_batches USING btree (board_id, digest);
CREATE INDEX board_events_by_revision ON public.board_events USING btree (board_id, revision);
ALTER TABLE ONLY public.board_batches
    ADD CONSTRAINT board_batches_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.board_events
    ADD CONSTRAINT board_events_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.board_results
    ADD CONSTRAINT board_results_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.board_settings
    ADD CONSTRAINT board_settings_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.board_votes
    ADD CONSTRAINT board_votes_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;
