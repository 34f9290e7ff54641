--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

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

--
-- Name: alembic_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);


--
-- Name: board_batches; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.board_batches (
    board_id character varying NOT NULL,
    number integer NOT NULL,
    digest character varying NOT NULL,
    added integer NOT NULL,
    vote_count integer NOT NULL,
    retracted integer,
    column_names json NOT NULL,
    catalog bytea NOT NULL,
    total_weight double precision DEFAULT '0'::double precision NOT NULL
);


--
-- Name: board_events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.board_events (
    board_id character varying NOT NULL,
    number integer NOT NULL,
    kind character varying NOT NULL,
    revision integer NOT NULL,
    request character varying,
    data bytea NOT NULL
);


--
-- Name: board_results; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.board_results (
    board_id character varying NOT NULL,
    variant character varying NOT NULL,
    revision integer NOT NULL,
    data bytea NOT NULL
);


--
-- Name: board_settings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.board_settings (
    board_id character varying NOT NULL,
    revision integer NOT NULL,
    pinned_revision integer,
    data bytea NOT NULL
);


--
-- Name: board_vote_pieces; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.board_vote_pieces (
    board_id character varying NOT NULL,
    batch integer NOT NULL,
    number integer NOT NULL,
    data bytea NOT NULL
);


--
-- Name: board_votes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.board_votes (
    board_id character varying NOT NULL,
    batch integer NOT NULL,
    data bytea NOT NULL
);


--
-- Name: boards; Type: TABLE; Schema: public; Owner: -
--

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
    catalog bytea NOT NULL,
    expired_through integer DEFAULT 0 NOT NULL,
    total_weight double precision DEFAULT '0'::double precision NOT NULL
);


--
-- Data for Name: alembic_version; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.alembic_version VALUES ('evenhand_2');


--
-- Data for Name: board_batches; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.board_batches VALUES ('81594fe74ca751455bb1ffae', 1, 'db39fcb27ad64fbeb4b962ccda21d4547bf79ea90769cc85cd4fd6856ed9676c', 1, 100, NULL, '["model_a", "model_b", "outcome", "prompt_id"]', '\x28b52ffd240e710000086410021a036e65771a036f6c6457bc3430', 100);
INSERT INTO public.board_batches VALUES ('f3850eab7438e98e11fabd5f', 1, 'db39fcb27ad64fbeb4b962ccda21d4547bf79ea90769cc85cd4fd6856ed9676c', 2, 100, NULL, '["model_a", "model_b", "outcome", "prompt_id"]', '\x28b52ffd240e710000086410021a036e65771a036f6c6457bc3430', 100);


--
-- Data for Name: board_events; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.board_events VALUES ('f3850eab7438e98e11fabd5f', 1, 'settings', 1, 'fef7db4f6c39e291abd673677537f0d3c6ade4c21d4185c5e363fb3717983291', '\x28b52ffd243bd901000a0e312d303133306333656435326562120873657474696e67731801320c08c1b8d1d90610a8e2eeee013a0673616d706c6552052a036f6c64720060023a8b');
INSERT INTO public.board_events VALUES ('81594fe74ca751455bb1ffae', 1, 'batch', 1, '91c82781047fe928cc8a116044542d837e7bbc93ec58b57e3a0fd844fc177df9', '\x28b52ffd245ff902000a0e312d32666237613037323561363812056261746368180120642801320c08c1b8d1d90610988c8883023a0673616d706c654a2a0801122462656433326261332d376163302d343932612d386462622d6430626536336533316633381864ff4ad6ab');
INSERT INTO public.board_events VALUES ('f3850eab7438e98e11fabd5f', 2, 'batch', 2, 'a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e', '\x28b52ffd24400102000a0e322d35366430623464373732663412056261746368180220642801320c08c1b8d1d90610e0bcbd93023a0673616d706c654a0b0801120566697273741864afc50da5');
INSERT INTO public.board_events VALUES ('f3850eab7438e98e11fabd5f', 3, 'result', 2, NULL, '\x28b52ffd247fdd0300f4060a0e332d6435313331613534363735641206726573756c74180220642801320c08c1b8d1d90610e899d981035a510a240a036e657710011a1b092beb76004b639340194f7dc15add0892402106592ca6b8bd94406f6c6410021a1b0900408f401900408f402100408f401a036f6c6404040140038d3b2a2933ca4facd9');
INSERT INTO public.board_events VALUES ('f3850eab7438e98e11fabd5f', 4, 'decision', 2, '41b5870cba56068ba1a99fe292f8d56f3d24efb795d4300e6c16544d88610947', '\x28b52ffd6429013d0e00665b64430091281de8559cb28688d0ba4c86265adf558f3e340af08cce7a4288bcbdc98e352e91954b2efd3fcd32d1d5ec293006b4968c3544ac39fd457ca27f7768a9f357d202540049004600df94ecefd647f13d222291927f22c79fd7867bfae7dbf9d978d1594fd68ed3266b537e7034312dcba952b06e4c341c62c4b010b071f1622205c7076681e2370a4c96556a1b393a18b67084c1112dc606a111004e255309a5c28a6942cabb3bfd1af97a7c82a7fc86aff21e92885472ee7b30d18884831edd9e7235619cf057e5f9f5e0f6bacd5e85bfe27a9c5afae6f9ad59e672df5a7ebf167c908202b5a3fbd5091f1c257f517ea51b297f6b3edd414bbaaf3d3bd6be1ae4546fb8f529a3be5d61bf7e9625762d87e7faab2b95a8cf8fb7fa15d79553aff07bcb9ba8984a2a292b0119099993ec00890c1a2010422171552aa86d3a190e88a5c202757858272ccb43000c16850cc645044a0623438a1c6bb06fa72624abb1a2458613061a04d98c0ea00d12c58b816cc48708254880203020837109e1b9b0d2d0a120c1fc785a985d2814fa06130096209653c2d84d17605a710d66154a1c5217cb10b705a641b0a8a3db1071e623321b11af704ea80633e5be5509977598667a2a6271');
INSERT INTO public.board_events VALUES ('81594fe74ca751455bb1ffae', 2, 'settings', 2, '4d72770ba3683766c0de2ba6011e9decd9f73e8b16352913a78500f921efef26', '\x28b52ffd24431902000a0e322d633266663039623863373033120873657474696e6773180220642801320c08c1b8d1d90610a0b8d09f033a0673616d706c65520939000000000000f03f7200aa6e451d');


--
-- Data for Name: board_results; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.board_results VALUES ('f3850eab7438e98e11fabd5f', '', 2, '\x28b52ffd642c01450c0084130864180121003a93010a036e65771001180120012864317f7978259899e93f399a99e93f422409981813743e2ee63f117ee0e67f9c14c03f192ce2e3e85c68dc3f211a40b4734e28ee3f4a24092beb76004b63934011b13e4244f1d24540194f7dc15add0892402106592ca6b8bd9440522409111497adb44695a43f1945fc46bc67abe63f21f6c4295104c8eb3f68646f6c64100218022002286431051a1e6a9f99c9c9b8bf118a40bf2160bf4a2409408f40111921408f0000e03f00e03f00e03f686442424a1c0a0012066361707065642a392d431cebe2361a3f4000480050037a480ad1bc6982288fe43f21032f407ed3c4ec3f193100f03f4100f03f4a78017a360abf4a78018a010e120c9c4a813c9c4a81bc920130121a24095659b703581a6e7aea0bd6ea466340211964b198e27674409801642120a00299a1e103b1311c19973d6f18ab92b7bd1156c85ec3c6b84778c3d07e8376934df36fb68cc50585b9949dcd4226436dac7ea2fe11b582881803615c64983bb0922d333747e314115c868bfcd3aa53');


--
-- Data for Name: board_settings; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.board_settings VALUES ('f3850eab7438e98e11fabd5f', 1, NULL, '\x28b52ffd24052900002a036f6c64ddf00f51');
INSERT INTO public.board_settings VALUES ('81594fe74ca751455bb1ffae', 2, NULL, '\x28b52ffd240949000039000000000000f03fa2e665f6');


--
-- Data for Name: board_vote_pieces; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: board_votes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.board_votes VALUES ('81594fe74ca751455bb1ffae', 1, '\x28b52ffd642107bd090026dd433a3053b519c0c09082828282029351190c0c5080d41049b454ffffffffffff7f66fe9235ae90a2b5dd9ff1fbdfdbefad1849b3d68a25d62c65b32950002a002a009ffcbac9312ff9c82fb79c380c2109925dc45a61add5a51182793e545606e4fb6165968d87c960164e69eb01dabe6df4751f4feb3aafa471219348fba43892b6715d68f3beae837d9e2a75b93c17ea0a8f70087f7007efbcc1197cc13957f00447f00337f0ec054ee0032ee0010ee02bc7aef2cd35cf3ce52803232ee2210ee21feee11d8efa866b788663f8e9a6974efae8172efaf6d041ffdcc23dd75ee1143ee112024fbd3b771edf711dcf711cbf711baf711a9f71198f71187f71176f71165f71154f71143f71132f71120f0b00e00d72c89f2278963928971c80c93cdc2547459d950ac0c027c5301277aa258c2a300359bd693b');
INSERT INTO public.board_votes VALUES ('f3850eab7438e98e11fabd5f', 1, '\x28b52ffd640207dd0800361b3d3a006b6733fcff73555555555555555f55adffff3f97b9fddaef3bd2f9ffffffffff6b1500000003198900000098e1bf56c0105e5e178fdaeb6e294100250026002bfebaebad537ce212ef1e71d621bebaea2999cf86870cdf1db89b97bb752e0d5e6d4205eec3f08002f7a55e3556cb4bc16c172c4880b0f26cb3083455e7ea625db37ce52a4f39ca4f6ef292937ce4228f1df69083fce31eeff8778e6f5ce319c7f8c52dee1d3fbad18b4ef4a10b3de840ff79cf79be739dcb9e739cdfdce635a7f9cc651e7398bfdce52d03a7ddc1676f70065f70054f70043f70032f70021f70010f70008f3ad49feef4a6337de94a4f3a520b00e00d72c89f2278963928971c80c93cdc2547459d950ac0c027c5301277aa11a30aca63da0995');


--
-- Data for Name: boards; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.boards VALUES ('f3850eab7438e98e11fabd5f', 'chat', 'chat', 2, 2, 4, 1, 100, 1, 2, 0, 1798593601.573452, 0, NULL, '["model_a", "model_b", "outcome", "prompt_id"]', '\x28b52ffd240e710000086410021a036e65771a036f6c6457bc3430', 0, 100);
INSERT INTO public.boards VALUES ('81594fe74ca751455bb1ffae', 'code', 'code', 2, 0, 2, 1, 100, 1, 2, 0, 1798593601.866997, 0, 1798593601.5378537, '["model_a", "model_b", "outcome", "prompt_id"]', '\x28b52ffd240e710000086410021a036e65771a036f6c6457bc3430', 0, 100);


--
-- Name: alembic_version alembic_version_pkc; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);


--
-- Name: board_batches board_batches_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_batches
    ADD CONSTRAINT board_batches_pkey PRIMARY KEY (board_id, number);


--
-- Name: board_events board_events_by_request; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_events
    ADD CONSTRAINT board_events_by_request UNIQUE (board_id, request);


--
-- Name: board_events board_events_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_events
    ADD CONSTRAINT board_events_pkey PRIMARY KEY (board_id, number);


--
-- Name: board_results board_results_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_results
    ADD CONSTRAINT board_results_pkey PRIMARY KEY (board_id, variant);


--
-- Name: board_settings board_settings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_settings
    ADD CONSTRAINT board_settings_pkey PRIMARY KEY (board_id, revision);


--
-- Name: board_vote_pieces board_vote_pieces_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_vote_pieces
    ADD CONSTRAINT board_vote_pieces_pkey PRIMARY KEY (board_id, batch, number);


--
-- Name: board_votes board_votes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_votes
    ADD CONSTRAINT board_votes_pkey PRIMARY KEY (board_id, batch);


--
-- Name: boards boards_name_gist_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.boards
    ADD CONSTRAINT boards_name_gist_key UNIQUE (name_gist);


--
-- Name: boards boards_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.boards
    ADD CONSTRAINT boards_pkey PRIMARY KEY (id);


--
-- Name: board_batches_by_digest; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX board_batches_by_digest ON public.board_batches USING btree (board_id, digest);


--
-- Name: board_events_by_revision; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX board_events_by_revision ON public.board_events USING btree (board_id, revision);


--
-- Name: board_batches board_batches_board_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_batches
    ADD CONSTRAINT board_batches_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;


--
-- Name: board_events board_events_board_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_events
    ADD CONSTRAINT board_events_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;


--
-- Name: board_results board_results_board_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_results
    ADD CONSTRAINT board_results_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;


--
-- Name: board_settings board_settings_board_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_settings
    ADD CONSTRAINT board_settings_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;


--
-- Name: board_vote_pieces board_vote_pieces_board_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_vote_pieces
    ADD CONSTRAINT board_vote_pieces_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;


--
-- Name: board_votes board_votes_board_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.board_votes
    ADD CONSTRAINT board_votes_board_id_fkey FOREIGN KEY (board_id) REFERENCES public.boards(id) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


