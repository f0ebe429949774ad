var Y=class extends Error{kind;constructor(e,t){super(t),this.kind=e}get final(){return["gone","expired","dead"].includes(this.kind)}};var ft=600,Tn=15e3,En=3e3,An=4,le="no longer live: the kernel has stopped or restarted",Se=class{dead;#e;#o;#n=Math.random().toString(36).slice(2);#t=new Map;#s=0;constructor(e,t){this.#e=e;let o=e.widget_manager?.kernel??void 0;this.#o=o;let s=new AbortController;this.dead=s.signal;let r=()=>{s.abort();for(let a of this.#t.values())a({error:{kind:"dead",message:le}})},i=()=>{(o?.isDisposed||/restarting|dead/.test(o?.status??""))&&r()};e.on("msg:custom",a=>this.#t.get(a.id??a.welcome??"")?.(a)),e.on("comm_live_update",r);for(let a of[o?.statusChanged,o?.disposed])a?.connect(i),t.addEventListener("abort",()=>a?.disconnect(i))}get#r(){return this.#o?.status==="busy"}greet(){return new Promise(e=>{let t=0,o=()=>{t>0&&this.#r||(++t===An&&clearInterval(s),this.#e.send({hello:this.#n}))},s=setInterval(o,En);this.#t.set(this.#n,()=>{clearInterval(s),this.#t.delete(this.#n),e()}),o()})}link(e,t=Promise.resolve()){return{request:(o,s={},r)=>this.#i({view:e,method:o,params:s},t,r)}}#i(e,t,o){if(this.dead.aborted)return Promise.reject(new Y("dead",le));let s=`${this.#n}-${++this.#s}`;return new Promise((r,i)=>{let a=0,l=setInterval(()=>{o?.(this.#r?"waiting: the kernel is busy":"waiting for the kernel"),a=this.#r?0:a+ft,!(a<Tn)&&c({error:{kind:"silent",message:"the kernel is not answering"}})},ft),c=({result:u,error:m})=>{clearInterval(l),this.#t.delete(s),m?i(new Y(m.kind,m.message)):r(u)};this.#t.set(s,c),t.then(()=>this.#t.has(s)&&this.#e.send({id:s,...e}))})}};function ht(n){let e=(o,s)=>`${o} ${JSON.stringify(s)}`,t=new Map(n.map(([o,s,r])=>[e(o,s),r]));return{async request(o,s={}){let r=t.get(e(o,s));if(r===void 0)throw new Y("absent","that was not saved in this file");return r}}}function gt(n,e,t,o){let s=n.greet(),r=new WeakSet,i=new WeakMap,a=new Set,l=new IntersectionObserver(h=>{for(let{target:f,isIntersecting:b}of h){let y=/\bnbt-view-(\d+)/.exec(f.className)?.[1];if(!(!b||!y||i.has(f))){l.unobserve(f),i.set(f,t(f,n.link(y,s)));for(let x of a)x.deref()||a.delete(x);a.add(new WeakRef(f))}}},{rootMargin:"200px"}),c=document.getElementsByClassName(e),u=()=>{for(let h of c)r.has(h)||l.observe(h),r.add(h)},m=0,d=new MutationObserver(()=>{m||=window.setTimeout(()=>{m=0,u()},30)});d.observe(document.body,{childList:!0,subtree:!0}),u();let g=h=>{clearTimeout(m),d.disconnect(),l.disconnect();for(let f of a){let b=f.deref();b&&i.get(b)?.stop(h)}a.clear()};n.dead.addEventListener("abort",()=>g(le)),o.addEventListener("abort",()=>g())}function Ln(n,e){return{async request(t,o,s){if(t!=="open")return e.request(t,o,s);let r={kind:"tensor",picture:null,findings:[]};return{...n.get("_opening")??r,card:n.get("_card")}},state:{get:t=>n.get(t),set(t,o){JSON.stringify(o)!==JSON.stringify(n.get(t))&&(n.set(t,o),n.save_changes())},onChange(t,o,s){for(let r of t==="_opening"?[t,"_card"]:[t]){let i=()=>o();n.on(`change:${r}`,i),s.addEventListener("abort",()=>n.off(`change:${r}`,i))}}}}}function bt(n,e,t,o){e.innerHTML=t.get("_card");let s=e.firstElementChild;s.style.color="var(--jp-content-font-color1, inherit)";let r=t.get("selection")!==void 0,i=o(s,r?Ln(t,n.link("")):n.link("")),a=new AbortController;return n.dead.addEventListener("abort",()=>i.stop(le),{signal:a.signal}),()=>{a.abort(),i.stop()}}var yt=`.row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 2px 10px;
}

.small {
  font-size: 11px;
  line-height: 16px;
}

.muted {
  opacity: 0.65;
}

.warning {
  color: #b47300;
}

code {
  font:
    11px / 16px Menlo,
    Consolas,
    monospace;
}

.beside {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

slot[name="drawing"] {
  display: block;
  min-width: 0;
  margin-top: 9px;
}

.slice {
  min-width: 0;
}

.slice > .axes {
  max-width: 400px;
  margin-bottom: 3px;
  gap: 3px 5px;
}

.pane {
  position: relative;
  display: flex;
  gap: 5px;
  margin: 2px 0;
}

.scale {
  display: flex;
  gap: 5px;
}

canvas {
  flex: none;
  cursor: crosshair;
  outline-offset: 1px;
  user-select: none;
}

canvas.zoomed {
  touch-action: none;
}

canvas.zoomed:active {
  cursor: grabbing;
}

canvas.outdated {
  opacity: 0.35;
  transition: opacity 0.1s 0.4s;
}

.readout {
  position: absolute;
  z-index: 1;
  transform: translateY(calc(-100% - 4px));
  padding: 3px 8px;
  border: 1px solid rgba(128, 128, 128, 0.4);
  border-radius: 6px;
  background: var(--jp-layout-color1, Canvas);
  box-shadow: 0 2px 6px rgba(0, 0, 0, 0.15);
  font-size: 11px;
  line-height: 16px;
  white-space: nowrap;
  pointer-events: none;
}

.readout code {
  font-size: 12px;
}

.readout div {
  opacity: 0.65;
}

input {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  font-weight: 600;
  text-align: center;
  appearance: textfield;
}

button,
select,
.stepper,
.box,
.slices {
  padding: 0 7px;
  border: 1px solid rgba(128, 128, 128, 0.35);
  border-radius: 5px;
  background: none;
  color: inherit;
  font: inherit;
  font-size: 12px;
  line-height: 17px;
}

button {
  cursor: pointer;
}

button:hover {
  background: rgba(128, 128, 128, 0.15);
}

button:disabled {
  opacity: 0.5;
}

.stepper {
  display: inline-flex;
  align-items: center;
  padding-right: 1px;
}

.stepper button {
  padding: 0 4px;
  border: 0;
}

input::-webkit-inner-spin-button {
  appearance: none;
}

.zoom {
  display: inline-flex;
  gap: 3px;
  opacity: 0.7;
  transition: opacity 0.15s;
}

.zoom button {
  font-size: 11px;
  line-height: 14px;
}

.zoom:focus-within,
.zoom:hover {
  opacity: 1;
}

progress {
  width: 120px;
  accent-color: #5b8fc9;
}

.tools {
  display: inline-flex;
  gap: 4px;
}

button[aria-pressed="true"] {
  border-color: #5b8fc9;
  background: rgba(91, 143, 201, 0.22);
}

.ends {
  display: flex;
  flex-direction: column;
  justify-content: space-between;
  white-space: nowrap;
}

.site {
  display: grid;
  grid-template-columns: minmax(0, 7fr) 44px 62px minmax(0, 1.3fr);
  align-items: center;
  gap: 0 12px;
}

.site > * {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.site code {
  margin-right: 12px;
  font-size: 12px;
}

summary.site {
  cursor: pointer;
}

summary.site:hover {
  background: rgba(128, 128, 128, 0.1);
}

.titles {
  border-bottom: 1px solid rgba(128, 128, 128, 0.18);
  font-size: 12px;
}

.number {
  text-align: right;
}

.meter {
  height: 7px;
  border-radius: 2px;
}

.stack {
  margin: 2px 0 6px 14px;
  font-size: 11px;
  line-height: 16px;
}

.map {
  display: grid;
  gap: 3px;
  margin-top: 3px;
}

.bar {
  width: 8px;
  margin-left: 4px;
}

.panel {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  justify-items: start;
  gap: 4px;
  font-size: 12px;
  line-height: 18px;
}

.row.panel {
  display: flex;
}

.panel > .row,
.panel > .panel {
  max-width: 100%;
}

.tight,
.ranking {
  gap: 3px;
}

.tools,
.axes {
  align-items: center;
}

.axes:empty {
  display: none;
}

.selection {
  font-size: 12px;
}

.spread {
  justify-content: space-between;
}

/* Stacked beside the picture if there is room, and otherwise side by side under it. */
.beside > :has(.profiles) {
  flex: 1 1 262px;
}

.profile-list {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

.profile-list > * {
  width: 262px;
}

option {
  background: var(--jp-layout-color1, Canvas);
}

select {
  padding: 0 2px;
  height: 19px;
}

.box {
  width: 5ch;
}

.slices {
  font-family: Menlo, Consolas, monospace;
  text-align: left;
}

input[type="range"] {
  width: 90px;
  height: 12px;
  accent-color: #5b8fc9;
}

.ticked {
  display: grid;
  grid-template-areas: ". along" "down pane";
  justify-content: start;
}

.ticked > .pane {
  grid-area: pane;
}

.ticks {
  position: relative;
  font-size: 10px;
  line-height: 12px;
}

.ticks span {
  position: absolute;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
}

.down {
  grid-area: down;
  margin-top: 2px;
}

.down span {
  right: 4px;
  max-width: 84px;
}

.along {
  grid-area: along;
}

.along span {
  bottom: 1px;
  max-height: 84px;
  writing-mode: vertical-rl;
  transform: rotate(180deg);
}

table {
  border-collapse: collapse;
  white-space: nowrap;
}

th,
td {
  padding: 0 8px;
  text-align: right;
}

th {
  font-weight: normal;
  opacity: 0.65;
}

.grid {
  overflow: scroll;
  scrollbar-width: thin;
  max-width: 100%;
  padding: 0 12px 12px 0;
}

.grid table {
  position: sticky;
  top: 0;
  left: 0;
  font:
    11px / 18px Menlo,
    Consolas,
    monospace;
  user-select: none;
}

.grid td {
  min-width: 92px;
}

.grid td[aria-selected="true"] {
  background: rgba(91, 143, 201, 0.25);
}

:is(div, span, code, slot, progress)[hidden][hidden] {
  display: none;
}

.below {
  gap: 8px;
  margin-top: 4px;
}

.tools-above:has(select) {
  margin: 2px 0 4px;
}
`;var J="#7f7f7f";function p(n,e={},...t){let o=document.createElement(n);for(let[s,r]of Object.entries(e))o.setAttribute(s,r);return o.append(...t),o}function A(n,e,t){let o=p("button",{type:"button","aria-label":e,title:e},n);return o.addEventListener("click",t),o}function Z(n,e,t,o){let s=Object.entries(e).map(([i,a])=>p("option",{value:i},a)),r=p("select",{"aria-label":n},...s);return r.value=t,r.addEventListener("change",()=>o(r.value)),r}function Te(n){let e=n.shiftKey&&n.key==="Enter";return n.ctrlKey||n.metaKey||n.altKey||e}function B(n,e,t){Object.assign(n,{role:"button",tabIndex:0,title:e}),n.style.cursor="pointer",n.addEventListener("click",t),n.addEventListener("keydown",o=>{Te(o)||o.key!=="Enter"&&o.key!==" "||(o.preventDefault(),o.stopPropagation(),t())})}function D(n,e,t){let[o,s]=[e,t].map(i=>Math.round(i*devicePixelRatio));(n.width!==o||n.height!==s)&&Object.assign(n,{width:o,height:s}),Object.assign(n.style,{width:`${e}px`,height:`${t}px`});let r=n.getContext("2d");return r?.reset(),r?.scale(devicePixelRatio,devicePixelRatio),r}var ke;function I(n,...e){ke||(ke=new CSSStyleSheet,ke.replaceSync(yt));let t=n.attachShadow({mode:"open"});return t.adoptedStyleSheets=[ke],t.append(...e),t.addEventListener("keydown",o=>{let s=o;!Te(s)&&s.key!=="Escape"&&s.stopPropagation()}),n}function z(n){let e=!1,t=!1,o=async()=>{e=!0;try{do t=!1,await n();while(t)}finally{e=!1}};return()=>{e?t=!0:o()}}function Ee(n,e,t){let o=p("input",{type:"number",min:"0",max:String(e-1),"aria-label":n,style:`width:${String(e-1).length+.4}ch`}),s=-1,r=c=>t((s+c+e)%e),i=()=>Math.max(0,Math.min(e-1,Math.round(o.valueAsNumber)));return o.addEventListener("input",()=>{o.value&&(o.validity.valid||(o.value=String(i())),t(i()))}),o.addEventListener("blur",()=>{o.value=String(s)}),{element:p("span",{class:"stepper"},p("span",{class:"muted"},n),A("\u25C2",`previous on ${n}`,()=>r(-1)),o,A("\u25B8",`next on ${n}`,()=>r(1))),show:c=>{c!==s&&(o.value=String(c)),s=c}}}function Ae(n){let e=p("progress",{max:"1",value:"0",hidden:"","aria-label":"values read"}),t,o=r=>{t=r?Symbol():void 0,e.hidden=!r,s.textContent=s.ariaLabel=s.title=r?"stop":"read all"},s=A("read all","read all",async()=>{o(!t);let r=t;for(let i=!0;r&&t===r;i=!1){let a=await n.ask("finish",{restart:i});if(!a)return o(!1);if(e.value=a.progress,a.done)return n.reopen()}});return p("span",{class:"row"},s,e)}function Pn(n,e,t){let o=n.split(":").map(h=>h.trim()),s=h=>o.length>1&&["","None"].includes(h);if(o.length>3||!o.every(h=>s(h)||/^[+-]?\d+$/.test(h)))throw new Error(`"${n}" is no index or slice`);let[r,i,a]=o.map(h=>s(h)?void 0:Number(h));if(o.length===1&&r!==void 0){if(r<-e||r>=e)throw new Error(`${r} is outside axis ${t}, of length ${e}`);return r<0?r+e:r}let l=a??1;if(!l)throw new Error("a step can't be 0");let[c,u]=l>0?[0,e]:[-1,e-1],m=h=>Math.max(c,Math.min(u,h<0?h+e:h)),d=r===void 0?l>0?c:u:m(r),g=Math.ceil(((i===void 0?l>0?u:c:m(i))-d)/l);if(g<1)throw new Error(`"${n}" selects nothing of axis ${t}`);return{start:d,count:g,step:g>1?l:1}}function wt(n,{shape:e,axes:t,rank:o}){let r=(/^[\w.\s]*\[(.*)\]\s*$/.exec(n)?.[1]??n).split(",").map(c=>c.trim());r.at(-1)===""&&r.pop();let i=r.indexOf("..."),a=o-r.length+ +(i>=0);if(a<0)throw new Error(`that is too many indices for ${o} axes`);r.splice(i<0?r.length:i,+(i>=0),...new Array(a).fill(":"));let l=r.map((c,u)=>Pn(c,e[t.indexOf(u)]??1,u));return t.map(c=>l[c]??0)}function xt({start:n,count:e,step:t},o){let s=n+(e-1)*t+Math.sign(t),[r,i]=t>0?[0,o]:[o-1,-1];if(t===1)return e===o?":":`${n}:${s}`;let a=(i-s)*Math.sign(t)<Math.abs(t);return`${n===r?"":n}:${a?"":s}:${t}`}function Le(n,{shape:e,axes:t,rank:o},s=[]){let r=new Array(o).fill("0");return t.forEach((i,a)=>{let[l=0,c=1,u=1]=[n.start,n.count,n.step].map(f=>f[a]),[m=1,d=1]=[e[a],s[a]],g=Math.min(l,l+(c-1)*u)*d,h=Math.min(m-g,((c-1)*Math.abs(u)+1)*d);d>1?r[i]=xt({start:g,count:h,step:1},m):c===1&&!n.reduced[a]?r[i]=String(l):r[i]=xt({start:l,count:c,step:u},m)}),`[${r.join(", ")}]`}function vt(n,e){let{start:t,count:o,step:s,reduced:r,reduction:i}=n,a=o.flatMap((y,x)=>y>1||r[x]?[x]:[]),l=y=>a.flatMap((x,v)=>y(x)?[v]:[]),c=y=>y.length>1?`(${y.join(", ")})`:String(y[0]),u=l(y=>r[y]);if(e.library==="numpy"){let y=e.name+Le(n,e),x=`axis=${c(u)}`,v={mean:`${y}.mean(${x})`,max:`abs(${y}).max(${x})`,rms:`(${y}.astype(float) ** 2).mean(${x}) ** 0.5`};return u.length?v[i]:y}let m={...n,start:t.map((y,x)=>Math.min(y,y+((o[x]??1)-1)*(s[x]??1))),step:s.map(Math.abs)},d=l(y=>(s[y]??1)<0),g=e.name+Le(m,e)+(d.length?`.flip(${d.join(", ")})`:""),[h,f]=[e.spread.whole?`${g}.double()`:g,`dim=${c(u)}`],b={mean:`${h}.mean(${f})`,max:`${h}.abs().amax(${f})`,rms:`${h}.square().mean(${f}).sqrt()`};return u.length?b[i]:g}var Nn={rows:"rows",columns:"columns",panels:"panels",slider:"slider"},$n={mean:"mean",max:"max |x|",rms:"rms"};function Ce(n){let e=p("div",{class:"row axes"}),t="",o=[],s=()=>{let r=`${n.layout.form} ${n.choices.exploring}`;if(r!==t){let i=e.getRootNode().activeElement?.ariaLabel,a=n.layout.axes.map((l,c)=>On(n,c));e.replaceChildren(...a.flatMap(([l])=>l.firstChild?[l]:[])),[t,o]=[r,a.map(([,l])=>l)],[...e.querySelectorAll("select")].find(l=>l.ariaLabel===i)?.focus()}for(let i of o)i()};return n.on(["layout"],s),s(),e}function On(n,e){let{setup:t,choices:o}=n,[s="",r=1,i]=[t.dims[e],t.shape[e],()=>n.layout.use(e)],a=p("span",{class:"tools"}),l=u=>{i().index=u,n.tell("layout")},c=()=>{};if(i().role==="slider"){let u=Ee(s,r,l),m=p("input",{type:"range",max:String(r-1),"aria-label":`slide ${s}`}),d=p("span");m.addEventListener("input",()=>l(m.valueAsNumber)),a.append(u.element,...o.exploring?[m]:[],d),c=()=>{let[{index:g},h]=[i(),n.factors[e]??1];u.show(g),m.value=String(g),d.textContent=h>1?`\xD7${h}`:n.label(e,g)??""}}else o.exploring&&a.append(p("span",{class:"muted"},s));if(o.exploring){let u={...Nn,...!t.spread.sparse&&$n,...[3,4].includes(r)&&{colour:"colour"}},m=Z(`role of ${s}`,u,i().role,d=>{n.layout.setRole(e,d)&&n.tell("layout"),m.value=i().role});a.append(m)}return[a,c]}function Ve(n,e){try{let t=wt(e,n.original).map((s,r)=>{let i=n.factors[r]??1;if(typeof s=="number")return Math.floor(s/i);if(i===1)return s;if(s.step!==1)throw new Error("what was saved pooled can't be stepped");let a=Math.floor(s.start/i);return{start:a,count:Math.ceil((s.start+s.count)/i)-a,step:1}});if(t.some(s=>typeof s!="number"&&s.step!==1)&&n.setup.spread.sparse)throw new Error("a sparse tensor can't be stepped");return t.every(s=>typeof s=="number")?n.jumpTo(t):n.layout.select(t),n.tell("layout"),""}catch(t){return t.message}}function Mt(n){let e=p("input",{class:"slices","aria-label":"slice",spellcheck:"false"}),t=p("span",{class:"small",role:"alert"}),o=(i,a)=>Object.assign(t,{textContent:i,className:`small ${a}`}),s=()=>{e.value=n.name(n.layout.selection()),e.size=Math.max(14,e.value.length),o("","")};e.addEventListener("change",()=>o(Ve(n,e.value),"warning"));let r=A("copy","copy as Python",async()=>{let a=n.factors.some(l=>l>1)?n.setup.name+e.value:vt(n.layout.selection(),n.setup);o(a,"muted"),await navigator.clipboard?.writeText(a).catch(()=>o(`${a} (not copied)`,"muted"))});return n.on(["layout"],s),s(),p("span",{class:"row"},p("span",{class:"tools"},p("code",{},n.setup.name),e,r),t)}function Ye(n){let e=atob(n),t=new Uint8Array(e.length);for(let o=0;o<t.length;o++)t[o]=e.charCodeAt(o);return t}async function U(n){let e=new Response(Ye(n)).body?.pipeThrough(new DecompressionStream("deflate"));return new Response(e).arrayBuffer()}async function ge({single:n,deflated:e,bytes:t}){let o=e?await U(t):Ye(t).buffer;return n?new Float32Array(o):new Float64Array(o)}var ee=n=>n.reduce((e,t)=>e*t,1),ce=n=>n.map((e,t)=>ee(n.slice(t+1)));var[Pe,Ne,$e,Oe]=[1,2,4,8],te=({count:n,reduced:e})=>n.map((t,o)=>e[o]?1:t);function St({ask:n}){return{async tile(e,t,o){let s=await n("tile",{...e,pool:t,average:o});if(!s)return;let[r,i,a]=await Promise.all([ge(s.high),s.low&&ge(s.low),U(s.flags)]);return{...s,high:r,low:i??r,flags:new Uint8Array(a)}},texts:e=>n("texts",e),probe:e=>n("probe",e),stats:(e,t)=>n("stats",{...e,all:t}),find:(e,t)=>n("find",{...e,...t}),largest:(e,t)=>n("largest",{...e,most:[t]}),spread:(e,t)=>n("spread",{...e,exact:t})}}var ne=n=>["mean","max","rms"].includes(n),kt=n=>n!=="slider"&&!ne(n),ue=class n{shape;axes;constructor(e,t){this.shape=e;let o={columns:e.length-1,rows:e.length-2,panels:null,colour:null},s=["rows","columns","panels","colour"];this.axes=e.map((r,i)=>({role:s.find(a=>(t??o)[a]===i)??"slider",index:0,start:0,count:r,step:1}))}use(e){return this.axes[e]}axisOf(e){return this.axes.findIndex(t=>t.role===e)}get form(){return JSON.stringify(this.axes.map(({role:e,start:t,count:o,step:s})=>[e,t,o,s]))}get isUsual(){return this.form===new n(this.shape).form}get reduction(){return this.axes.map(e=>e.role).find(ne)}setRole(e,t){let o=this.use(e),s=kt(t)?this.axisOf(t):-1;if(o.role==="columns"&&s<0){let i=["rows","panels","slider"].map(a=>this.axisOf(a)).find(a=>a>=0);if(i===void 0)return!1;this.use(i).role="columns"}s>=0&&(this.use(s).role=o.role),o.role=t;for(let r of this.axes)ne(t)&&ne(r.role)&&(r.role=t);return this.#e(),!0}select(e){let o=e.flatMap((r,i)=>typeof r=="number"?[]:[i]).filter(r=>!ne(this.use(r).role));if(!o.length)throw new Error("leave at least one axis to show, with :");let s=this.axes.flatMap((r,i)=>kt(r.role)?[i]:[]);if(e.forEach((r,i)=>{let a={start:0,count:this.shape[i],step:1},l=typeof r=="number"?{...a,role:"slider",index:r}:r;Object.assign(this.use(i),l)}),String(o)!==String(s)){let r=["columns","rows","panels"];for(let[i,a]of o.reverse().entries())this.use(a).role=r[i]??"slider"}this.#e()}#e(){for(let[e,t]of this.axes.entries())t.role==="colour"&&(t.count<3||this.axisOf("rows")<0)&&(t.role="slider"),t.role==="slider"&&(this.position(e,t.index)===void 0&&(t.index=t.start),Object.assign(t,{start:0,count:this.shape[e],step:1}))}indexAt(e,t){let{start:o,step:s}=this.use(e);return o+t*s}position(e,t){let{start:o,count:s,step:r}=this.use(e),i=(t-o)/r+0;return Number.isInteger(i)&&i>=0&&i<s?i:void 0}selection(e={},t=!1){let o=this.axes.map((s,r)=>{let i=e[r];return i?{...s,start:this.indexAt(r,i.start),count:i.stop-i.start}:s.role==="slider"&&!t?{start:s.index,count:1,step:1}:s});return{start:o.map(s=>s.start),count:o.map(s=>s.count),step:o.map(s=>s.step),reduced:this.axes.map(s=>Number(ne(s.role))),reduction:this.reduction??"mean"}}};function q({start:n,step:e,reduced:t},o){return o.map((s,r)=>t[r]?null:(n[r]??0)+s*(e[r]??1))}var Xe=n=>Number.isNaN(n)?"nan":n>0?"inf":"-inf";function Tt(n,e){let t=Math.abs(n).toExponential(99).replace(".","").split("e")[0]??"",o=/^50*$/.test(t.slice(e))&&Number(t[e-1])%2===0;return Number((o?n*(1-2**-52):n).toPrecision(e))}function Je(n,e,t=e){let o=Tt(n,e),[s="",r=""]=o.toExponential(e-1).split("e"),i=Number(r);if(i>=-4&&i<t)return String(Number(o.toPrecision(e)));let a=String(Math.abs(i)).padStart(2,"0");return`${s.includes(".")?s.replace(/\.?0+$/,""):s}e${i<0?"-":"+"}${a}`}function be(n,e){if(!Number.isFinite(n))return Xe(n);let t=Je(n,e);return t.includes("e+")&&Math.abs(n)<1e6?String(Tt(n,Math.floor(Math.log10(Math.abs(n)))+1)):t}function Et(n,e){if(!Number.isFinite(n))return Xe(n);if(n===0)return Object.is(n,-0)?"-0.0":"0.0";let t=e?Math.fround:Number,o=1;for(;o<17&&t(Number(n.toPrecision(o)))!==n;)o++;if(e&&Math.abs(Number(n.toPrecision(o)))>=1e7)return Je(n,o);let s=Je(n,o,16);return/[.e]/.test(s)?s:`${s}.0`}function j({origin:n,exponent:e,whole:t},o,s=3){if(!Number.isFinite(o))return Xe(o);if(t&&(n!=="0"||Number.isInteger(o)))return String(BigInt(n)+BigInt(Math.round(o)));if(!e||!o)return be(o,s);let r=Math.log10(Math.abs(o))+e*Math.log10(2),i=Math.sign(o)*10**(r-Math.floor(r));return`${be(i,s)}e${r<0?"":"+"}${Math.floor(r)}`}function X(n,e,t){let o=Math.floor(Math.log10(Math.max(Math.abs(n),Math.abs(e))/(e-n)));return e>n&&o>1?Math.min(17,o+t):t}function ye(n,e){let t=100*n/e;return t>0&&t<.01?"<0.01%":n<e&&t>=99.5?">99%":`${be(t,2)}%`}var K=n=>n.toLocaleString("en");var Hn=4096,Qe=96;function At(n,e,t,o){let s=(r,i,a)=>{let[l,c]=[e[r]??[],t[r]??[]];for(let u=0;u<(n[r]??0);u++){let[m,d]=[i+(l[u]??0),a+(c[u]??0)];r===n.length-1?o(m,d):s(r+1,m,d)}};s(0,0,0)}function Ie(n,e,t){let o=ce(e);return n.map((s,r)=>Array.from({length:s},(i,a)=>t(r,a)*(o[r]??0)))}var He=class n{#e;#o;#n;static async unpack(e,t){let o=t.absent?new Uint8Array(await U(t.absent)):void 0;return new n(e,await ge(t.values),o)}constructor(e,t,o){this.#e=e,this.#o=t,this.#n=o}#t(e){let{start:t,count:o,step:s,reduced:r,reduction:i}=e,a=te(e),l=Ie(o,this.#e.shape,(h,f)=>(t[h]??0)+f*(s[h]??1)),c=Ie(o,a,(h,f)=>r[h]?0:f),[u,m]=[new Float64Array(ee(a)),new Uint32Array(ee(a))],d=r.includes(1)?i:void 0;At(o,l,c,(h,f)=>{if(this.#n?.[h]&&!this.#e.spread.sparse)return;let[b,y]=[this.#o[h]??0,u[f]??0];d==="max"?u[f]=Math.max(y,Math.abs(b)):u[f]=d?y+(d==="rms"?b*b:b):b,m[f]=(m[f]??0)+1-(this.#n?.[h]??0)});let g=(h,f)=>h/(m[f]??1);return{shape:a,values:d==="mean"?u.map(g):d==="rms"?u.map(g).map(Math.sqrt):u,absent:Uint8Array.from(m,h=>+!h),reduced:!!d}}#s({values:e,absent:t,reduced:o},s,r){let[i,{spread:a,boolean:l}]=[e[s]??0,this.#e];return t[s]&&!a.sparse?"--":l&&!o?i?"True":"False":a.whole&&!o||a.exponent?j(a,i,r??12):r?be(i,r):Et(i,this.#o instanceof Float32Array&&!o)}#r(e,t){if(t===void 0)return{index:null,text:null};let o=ce(e.shape);return{index:e.shape.map((r,i)=>Math.floor(t/(o[i]??1))%r),text:this.#s(e,t)}}#i({values:e,absent:t},o){let s=[];return e.forEach((r,i)=>{!t[i]&&o(r)&&s.push(i)}),s}async tile(e,t,o){let s=this.#t(e),{shape:r,values:i,absent:a}=s,l=r.map((v,w)=>Math.ceil(v/(t[w]??1))),c=ee(l),[u,m,d,g]=[NaN,NaN,0,0].map(v=>new Float64Array(c).fill(v)),h=new Uint8Array(c),f=Ie(r,r,(v,w)=>w),b=Ie(r,l,(v,w)=>Math.floor(w/(t[v]??1)));if(At(r,f,b,(v,w)=>{let S=i[v]??0;if(!a[v]){if(!Number.isFinite(S)){h[w]=(h[w]??0)|(S>0?Ne:S<0?$e:Pe);return}S>=(u[w]??0)||(u[w]=S),S<=(m[w]??0)||(m[w]=S),d[w]=(d[w]??0)+(o==="rms"?S*S:S),g[w]=(g[w]??0)+1}}),ee(t)>1){if(!o)return{low:u,high:m,flags:h};let v=d.map((S,L)=>S/(g[L]??0)),w=o==="rms"?v.map(Math.sqrt):v;return{low:w,high:w,flags:h}}if(c>Hn)return{low:u,high:m,flags:h};let y=X(...this.#e.spread.range,3),x=v=>Array.from(i,(w,S)=>this.#s(s,S,v));return{low:u,high:m,flags:h,exact:x(),short:x(y)}}async texts(e){let t=this.#t(e);return{texts:Array.from(t.values,(o,s)=>this.#s(t,s))}}#a(e,t){let{values:o}=e,s=r=>t.reduce((i,a)=>r*(o[a]??0)>r*(o[i]??0)?a:i);return t.length?[s(-1),s(1)]:[void 0,void 0]}async probe(e){let t=this.#t(e),o=c=>this.#i(t,c),[s,r]=this.#a(t,o(Number.isFinite)),i=(c=0)=>Math.abs(t.values[c]??0),a=o(c=>c===-1/0),l=[o(Number.isNaN)[0],o(c=>c===1/0)[0],a.length===1?a[0]:void 0,i(s)>i(r)?s:r,a[0],t.values.length===1?0:void 0];return this.#r(t,l.find(c=>c!==void 0))}async stats(e){let t=this.#t(e),{values:o}=t,s=m=>this.#i(t,m).length,r=this.#i(t,Number.isFinite),[i,a]=this.#a(t,r),l=[];if(i!==void 0&&a!==void 0){let[m=0,d=0]=[o[i],o[a]],g=X(m,d,4),h=v=>r.reduce((w,S)=>w+v(o[S]??0),0)/r.length,f=m+h(v=>v-m),b=Math.sqrt(h(v=>(v-f)**2)),y={...this.#e.spread,whole:this.#e.spread.origin!=="0"},x=v=>this.#s(t,v,g).replace("True","1").replace("False","0");l.push(["min",x(i)],["max",x(a)],["mean",j(y,f,g)],["std",j({...y,whole:!1},b,4)],["zeros",ye(s(v=>v===0),s(()=>!0))])}for(let[m,d]of Object.entries({NaN:NaN,"+inf":1/0,"-inf":-1/0})){let g=s(h=>Object.is(h,d));g&&l.push([m,K(g)])}let[c,u]=[i,a].map(m=>this.#r(t,m).index);return{pairs:l,argmin:c??null,argmax:u??null}}async find(e,{after:t,backwards:o,threshold:s}){let r=this.#t(e),i=this.#i(r,u=>s===null?!Number.isFinite(u):Math.abs(u)>s),a=ce(r.shape),l=t?.reduce((u,m,d)=>u+m*(a[d]??0),0),c=o?i.findLast(u=>u<(l??1/0)):i.find(u=>u>(l??-1));return this.#r(r,c)}async largest(e,t){let o=this.#t(e),s=l=>Math.abs(o.values[l]??0),r=this.#i(o,Number.isFinite),i=Float64Array.from(r,s).sort().at(-Math.min(t,r.length))??0;return{found:r.filter(l=>s(l)>=i).sort((l,c)=>s(c)-s(l)).slice(0,t).map(l=>this.#r(o,l))}}async spread(e){let t=this.#t(e),{formats:o,quantiles:s,spread:r}=this.#e,i=this.#i(t,Number.isFinite),a=Float64Array.from(i,h=>t.values[h]??0).sort(),l=a.filter(h=>h>=(r.fillBelow??-1/0)),[c=0,u=0]=[l[0],l.at(-1)],m=new Array(Qe).fill(0);for(let h of l){let f=Math.min(Qe-1,Math.floor((h-c)/(u-c||1)*Qe));m[f]=(m[f]??0)+1}let d=a.map(h=>Math.abs(Number(r.origin)+h*2**r.exponent)),g=(h,f)=>d.filter(b=>b>h&&b<=f).length;return{low:c,high:u,counts:l.length?m:null,quantiles:s.map(h=>l[Math.floor(h*(l.length-1))]??null),lost:Object.values(o).map(([h,f])=>[g(h,1/0),g(0,f)]),total:a.length,exact:!0}}};var me=class n{session;setup;original;factors;engine;choices;cursor;#e=[];static async open(e,t){let o=t.local?.pool??[],s=o.some(a=>a>1),r={...t,shape:t.shape.map((a,l)=>Math.ceil(a/(o[l]??1))),labels:t.labels.map((a,l)=>(o[l]??1)>1?null:a),...s&&{home:null,panels:null}},i=r.local&&await He.unpack(r,r.local);return new n(e,r,t,i??St(e))}constructor(e,t,o,s){this.session=e,this.setup=t,this.original=o,this.factors=o.local?.pool??[],this.engine=s;let r=`explorer ${t.shape}`,i=t.imaging?.on?t.imaging:void 0;this.choices=e.choices.get(r)??{layout:new ue(t.shape,i),colouring:Lt(t,!!i),exploring:!1,open:new Set},e.choices.set(r,this.choices)}get layout(){return this.choices.layout}get isImage(){return this.choices.colouring.image}setImage(e){this.choices.layout=new ue(this.setup.shape,e&&this.setup.imaging||void 0),this.choices.colouring=Lt(this.setup,e),this.tell("layout")}on(e,t){this.#e.push([e,t])}tell(e){for(let[t,o]of this.#e)t.includes(e)&&o()}jumpTo(e){this.layout.axes.some((o,s)=>e[s]===null!==ne(o.role))&&(this.choices.layout=new ue(this.setup.shape));let{layout:t}=this;t.axes.forEach((o,s)=>{let r=e[s]??null;r!==null&&(o.role==="slider"?o.index=r:t.position(s,r)===void 0&&Object.assign(o,{start:0,count:t.shape[s],step:1}),o.role==="panels"&&(t.position(s,r)??0)>=64&&Object.assign(o,{start:r,count:(t.shape[s]??0)-r,step:1}))}),this.cursor=e,this.tell("layout"),this.tell("jump")}name(e){return Le(e,this.original,this.factors)}only(e){let t=this.layout.selection(),o=(i,a)=>e.map((l,c)=>l===null?a[c]??0:i(l)),[s,r]=[o(i=>i,t.start),o(()=>1,t.count)];return{...t,start:s,count:r,step:o(()=>1,t.step)}}label(e,t){return this.setup.labels[e]?.[t]}labelsAt(e){return e.map((o,s)=>{let r=o===null?void 0:this.label(s,o);return r===void 0?"":`${this.setup.dims[s]} ${r}`}).filter(Boolean).join(", ")}};function Lt(n,e){return{map:e&&n.colormap==="auto"?"viridis":n.colormap,norm:"linear",range:e?"full":"robust",pooling:e?"mean":"largest",separate:e,image:e}}var Re=48;function ze(n,e){let t,o=!1,s=0,r=a=>{let{left:l,top:c}=n.getBoundingClientRect();return[a.clientX-l,a.clientY-c]};n.addEventListener("pointerdown",a=>{a.button===0&&(n.setPointerCapture(a.pointerId),t=r(a),s=a.clientX,o=!0)}),n.addEventListener("click",a=>{Math.abs(a.clientX-s)<4&&e.pick?.(...r(a))}),n.addEventListener("pointermove",a=>{let[l,c]=r(a);t&&(e.panBy(t[0]-l,t[1]-c),t=[l,c]),e.pointAt(t?void 0:[l,c])}),n.addEventListener("lostpointercapture",()=>{t=void 0}),n.addEventListener("pointerleave",()=>{o=!1,e.pointAt()}),n.addEventListener("dblclick",a=>{a.stopPropagation(),e.zoomBy(a.shiftKey?1/4:4,...r(a))}),n.addEventListener("wheel",a=>{if(!(o||a.ctrlKey||a.metaKey))return;a.preventDefault();let l=a.deltaY*(a.deltaMode?30:1);e.zoomBy(2**(-Math.max(-40,Math.min(40,l))/60),...r(a))},{passive:!1});let i={ArrowLeft:()=>e.panBy(-Re,0),ArrowRight:()=>e.panBy(Re,0),ArrowUp:()=>e.panBy(0,-Re),ArrowDown:()=>e.panBy(0,Re),"+":()=>e.zoomBy(2),"=":()=>e.zoomBy(2),"-":()=>e.zoomBy(1/2),0:()=>e.reset()};n.addEventListener("keydown",a=>{let l=Te(a)?void 0:i[a.key];l&&(a.preventDefault(),a.stopPropagation(),l())})}var et=(n,e,t)=>Math.max(e,Math.min(t,n)),oe=class{size;homePool;#e;#o;#n;scale;start=0;constructor(e,t,o,s,r){this.size=e,this.homePool=t,this.#e=o/(Math.ceil(e/t)*t),this.#o=r,this.#n=s,this.scale=this.homeScale}get homeScale(){return Math.min(this.#e,this.#n/this.size)}get atHome(){return this.scale<=this.homeScale}get pixels(){return Math.max(1,Math.min(Math.round(this.size*this.scale),this.#n))}toPixel(e){return(e-this.start)*this.scale}indexAt(e){return et(Math.floor(this.start+e/this.scale),0,this.size-1)}setRoom(e){let t=this.atHome?0:this.scale;this.#n=e,this.zoom(t,0)}zoom(e,t){let o=this.start+t/this.scale;this.scale=et(e,this.homeScale,this.#o),this.moveTo(o-t/this.scale)}moveTo(e){this.start=et(e,0,Math.max(0,this.size-this.#n/this.scale))}centre(e){this.moveTo(Math.round(e+.5-this.pixels/this.scale/2))}get whole(){return{start:0,stop:this.size,pool:this.homePool}}stretch(e){if(this.atHome)return this.whole;let t=this.scale>=1?1:Math.min(this.homePool,Math.ceil(2/this.scale)),o=this.pixels/this.scale,s=Math.floor(Math.max(0,this.start-o*e)/t),r=Math.ceil((this.start+o*(1+e))/t-1e-9);return{start:s*t,stop:Math.min(this.size,r*t),pool:t}}isCoveredBy(e){let t=this.stretch(0);return e.pool===t.pool&&e.start<=t.start&&e.stop>=t.stop}},G=({start:n,stop:e,pool:t})=>Math.ceil((e-n)/t);var tt=12,Rn={max:"maximum",min:"minimum",mean:"mean",rms:"rms"},nt=n=>[0,2,4].map(e=>Number.parseInt(n.replace("#","").slice(e,e+2),16));function zn(n){let e=Math.floor(n.length/500)+ +(n.length>=64),[t=0,o=0,s=0,r=0]=[0,e,-1-e,-1].map(a=>n.at(a)),i=(s-o)/4;return o===s?[t,r]:[t>=o-4*i?t:o-i,r<=s+4*i?r:s+i]}function Ct(n,{spread:e},t,o){let[s,r]=e.range,[i,a]=[s<0&&r>0,s<0&&r<=0],l=i?"largest":a?"min":"max",c=o?t.pooling==="largest"?l:t.pooling:"max",u=i&&(c==="largest"||!o&&e.sparse),m=e.fillBelow??-1/0,d=new Float64Array(n.high.length);for(let h=0;h<d.length;h++){let f=n.high[h]??NaN,b=n.low[h]??f,y=b>=m?b:f;d[h]=f<m?NaN:u?Math.max(f,-y):c==="min"?y:f}let g=c==="largest"?"largest |x|":Rn[c];return{values:d,magnitudes:u,words:g}}function Bn(n){let e=n.slice().sort();return e.subarray(0,e.findLastIndex(Number.isFinite)+1)}function ot(n,e,t,o){let{spread:s}=e,r=o&&t.norm!=="log"?void 0:Bn(n),[i,a]=o||!r?s.range:[r[0]??0,r.at(-1)??0],l=o||!r?s.usual:zn(r),c=Array.isArray(t.range)?t.range:void 0,[u,m]=c??(t.range==="robust"?l:[i,a]),d=t.norm==="log",g=u<0&&m>0&&!d&&!t.image;if(g&&!c&&([u,m]=[Math.min(u,-m),Math.max(m,-u)]),d){m=Math.max(m,-u)||1;let T=r?.reduce((O,N)=>N?Math.min(O,Math.abs(N)):O,m)??m;u=c&&u>0?u:Math.min(m/10,Math.max(T,m*1e-12))}else s.whole&&!c&&(o||r?.every(Number.isInteger))&&([u,m]=[Math.floor(u),Math.ceil(m)]);let h=t.norm==="linear",f=o&&s.whole&&h&&!c&&m>u&&m-u<11,b=s.sparse?"pattern":"Blues",y=g?"RdBu_r":m<=0&&u<0?`${b}_r`:b,x=e.ramps[t.map==="auto"?y:t.map]??"",w=((f&&t.map==="auto"?e.categories.slice(0,m-u+1):void 0)??x.match(/.{6}/g)??[]).map(nt),S=Math.max(m,-u)/1e3,L={linear:T=>T,log:T=>Math.log(Math.abs(T)),symlog:T=>Math.sign(T)*Math.log1p(Math.abs(T)/S)}[t.norm],[M,E]=[L(u),L(m)-L(u)],C=m||s.origin!=="0"?.5:0,k=X(u,m,3);return{steps:w,top:(Math.max(a,d?-i:a)>m?"\u2265":"")+j(s,m,k),bottom:(i<u?"\u2264":"")+j(s,u,k),colour(T){let O=E>0?Math.max(0,Math.min(1,(L(T)-M)/E)):C;return w[Math.round(O*(w.length-1))]??[0,0,0]}}}function re(n,e,{marks:t,spread:o}){if(n&Pe)return t.nan;if(n&Ne)return t.posinf;if(n&$e&&!o.masked)return t.neginf;if(n&Oe)return null;if(Number.isNaN(e))return o.sparse?t.unstored:t.masked}function Pt(n,e,t,o){let{marks:s,spread:r}=t,i=new Map;e.forEach((d,g)=>{let h=re(n.flags[g]??0,d,t);if(h===void 0)return;let f=i.get(h)??i.set(h,[]).get(h);f&&f.length<=tt&&f.push(g)});let a={nan:"NaN",posinf:"+inf",neginf:"-inf",masked:"masked",unstored:"not stored"},l=[],c=[];for(let[d,g]of Object.entries(a)){let h=s[d],f=i.get(h)??[];f.length&&c.push([h,g]),f.length<=tt&&!["masked","unstored"].includes(d)&&l.push(...f.map(y=>[y,h]))}i.has(null)&&c.push(["#999","hatched: not read"]);let u=e.reduce((d,g)=>d+ +!Number.isNaN(g),0);r.sparse&&u<=tt&&e.length>256&&e.forEach((d,g)=>{Number.isNaN(d)||l.unshift([g,s.ink])});let m=o&&u>=16?Fn(n,e,t):[];return m.length&&c.push([s.outlier,"ring: far from the rest"]),{rings:[...m.map(d=>[d,s.outlier]),...l],legend:c}}function Fn({low:n,high:e},t,{spread:o}){let s=[];t.forEach((a,l)=>{let c=(n[l]??0)>=(o.fillBelow??-1/0)?n[l]??0:o.centre,u=Math.max((e[l]??0)-o.centre,o.centre-c);Number.isNaN(a)||u<=(s[3]?.[1]??-1)||(s.push([l,u]),s.sort((m,d)=>d[1]-m[1]).splice(4))});let r=t.length>256?2:10,i=a=>{let[l=0,c=0]=[s[a-1]?.[1],s[a]?.[1]];return l>c&&l>=r*c};return s.slice(0,[3,2,1].find(i)??0).map(([a])=>a)}var jn=50;function Be({choices:n,setup:e}){let{pooling:t}=n.colouring;return(t==="mean"||t==="rms")&&!e.spread.sparse?t:null}var Fe=n=>`${n.layout.selection().start} ${Be(n)}`;function st({layout:n}){return Math.min(64,n.axes[n.axisOf("panels")]?.count??1)}async function Nt(n,e,t){let{layout:o}=n,s=["panels","rows","columns","colour"].map(x=>o.axisOf(x)),r=st(n),i=[{start:0,stop:r,pool:1},e,t,{start:0,stop:3,pool:1}],a=Object.fromEntries(s.map((x,v)=>[x,i[v]])),l=o.axes.map((x,v)=>i[s.indexOf(v)]?.pool??1),[c,u]=[o.selection(a),Fe(n)],m=await n.engine.tile(c,l,Be(n)),d=ce(te(c).map((x,v)=>Math.ceil(x/(l[v]??1)))),[g=0,h=0,f=0,b=0]=s.map(x=>d[x]),y=(x,v,w)=>v?Math.floor(x/v)%w:0;return m&&{...m,key:u,rows:e,columns:t,panels:r,at:(x,v,w,S=0)=>x*g+v*h+w*f+S*b,place:x=>[y(x,g,r),y(x,h,G(e)),y(x,f,G(t))]}}function rt(n,e){let{setup:t,layout:o}=e,{colouring:s}=e.choices,[r,i]=[G(n.rows),G(n.columns)],a=n.rows.pool*n.columns.pool>1,{values:l,magnitudes:c,words:u}=Ct(n,t,s,a),m=s.separate&&n.panels>1,d=o.axisOf("colour")>=0,g=!(a||o.reduction||t.spread.sparse),h=d||m?void 0:ot(l,t,s,g),f=t.imaging?.range??[],b=new Map(Object.values(t.marks).map(C=>[C,nt(C)])),y=Array.from({length:n.panels},(C,k)=>{let T=(P,$=0)=>n.at(k,Math.floor(P/i),P%i,$),N=d?void 0:h??ot(Float64Array.from({length:r*i},(P,$)=>l[T($)]??NaN),t,s,!1),H=(P,$)=>{let[F,se]=f[$]??t.spread.range;return 255*((l[T(P,$)]??0)-F)/(se-F)},R=new Uint8ClampedArray(4*r*i);for(let P=0;P<r*i;P++){let $=T(P),F=l[$]??NaN,se=n.flags[$]??0;d&&(se|=(n.flags[T(P,1)]??0)|(n.flags[T(P,2)]??0));let V=re(se,F,t);if(V===null)continue;let Me=V?b.get(V):N?.colour(F);for(let Q=0;Q<3;Q++)R[4*P+Q]=Me?.[Q]??H(P,Q);R[4*P+3]=V===t.marks.unstored?jn:255}return R}),x=y.map(C=>{let k=new OffscreenCanvas(i,r);return k.getContext("2d")?.putImageData(new ImageData(C,i),0,0),k}),v=o.axisOf("rows")<0,w=`${K(n.rows.pool)}\xD7${K(n.columns.pool)}`,S=Be(e)??"minimum to maximum",L=v?`${S} of each ${K(n.columns.pool)}`:`${u} in each ${w} block`,M=o.axes[o.axisOf("panels")]?.count??1,E=[a?L:`one ${v?"point":"cell"} for each ${c?"|x|":"value"}`,s.norm!=="linear"&&!v&&`${s.norm} scale`,m&&!d&&!v&&"each panel on its own scale",M>n.panels&&`the first ${n.panels} of ${K(M)} panels`];return{pictures:x,pixels:y,values:l,scale:l.some(Number.isFinite)?h:void 0,magnitudes:c||s.norm==="log",...Pt(n,l,t,!(s.image||o.reduction||Be(e))),caption:E.filter(Boolean).join("; ")}}var[$t,_n]=[25,64],[qn,Ot,Wn,It]=[175,420,72,22],[ie,Dn]=[4,13];function Ht(n,e,t){let o=Math.max(1,Math.round(e));return n<=o?[1,Math.floor(o/n)*n]:[Math.ceil(n/Math.max(1,Math.floor(o/t))),o]}var je=class{rows;columns;isLine;panels;across;title;constructor(e,t){let{layout:o,setup:s}=e,r=o.axisOf("rows"),[i,a]=[o.axes[r]?.count??1,o.use(o.axisOf("columns")).count];this.isLine=r<0,this.panels=st(e),this.title=o.axisOf("panels")<0?0:Dn;let l=s.labels[r]?Math.min(Ot,15*i):0,c=this.panels>1||e.isImage?Ot*.8:Math.max(qn,l),u=M=>[c/Math.ceil(this.panels/M)-this.title-ie*+(this.panels>1),Math.floor((t+ie)/M-ie)],m=M=>{let[E,C]=u(M);return this.isLine?Math.min(E,C/4):Math.min(E/i,C/a,It)},d=Array.from({length:this.panels},(M,E)=>this.panels-E);this.across=d.reduce((M,E)=>m(E)>m(M)?E:M);let[g,h]=u(this.across).map(Math.floor),f=Math.min(g/i,h/a,It),[b,y]=[i*f,a*f];b<g/3&&(b=Math.max(b,Math.min(i*12,g/2))),y<Math.min(g,h)/2&&(y=Math.max(y,Math.min(a*12,h)));let x=this.isLine||e.isImage?1:2,[v,w]=Ht(i,b,x),[S,L]=Ht(a,this.isLine?Math.min(h,a*24):y,x);this.isLine&&(w=Math.min(Wn,g)),s.home&&o.isUsual&&!l&&!e.isImage&&([w,L]=s.home.size,[v,S]=[s.home.pool.at(-2)??1,s.home.pool.at(-1)??1]),this.rows=this.isLine?new oe(1,1,w,w,w):new oe(i,v,w,Math.max(w,g),$t),this.columns=new oe(a,S,L,h,_n)}get atHome(){return this.rows.atHome&&this.columns.atHome}get#e(){return[this.columns.pixels+ie,this.title+this.rows.pixels+ie]}get size(){let[e,t]=this.#e;return[e*this.across-ie,t*Math.ceil(this.panels/this.across)-ie]}corner(e){let[t,o]=this.#e;return[e%this.across*t,Math.floor(e/this.across)*o+this.title]}locate(e,t){let[o,s]=this.#e,r=Math.min(this.across-1,Math.floor(e/o)),i=Math.max(0,Math.min(this.panels-1,Math.floor(t/s)*this.across+r)),[a,l]=this.corner(i);return[i,e-a,t-l]}zoomBy(e,t=this.columns.pixels/2,o=this.rows.pixels/2){let[s,r]=[this.rows.scale,this.columns.scale],i=e*(this.isLine||s>=$t?r:Math.min(s,r));this.rows.zoom(i,o),this.columns.zoom(i,t)}};var Rt=12,Un=n=>n.replace(/^([≤≥]?)-/,"$1\u2212");function it(...n){return p("div",{class:"ends muted small"},...n.map(e=>p("div",{},Un(e))))}function zt({scale:n,magnitudes:e}){if(!n)return[];let t=100/n.steps.length,o=n.steps.map((r,i)=>`rgb(${r}) ${i*t}% ${(i+1)*t}%`),s=p("div",{class:"bar",role:"img","aria-label":"colour bar"});return s.style.background=`linear-gradient(to top, ${o})`,[s,it(n.top,e?"|x|":"",n.bottom)]}function Bt({caption:n,legend:e}){let t=([o,s])=>p("span",{},p("span",{style:`color:${o}`},"\u25A0 "),p("span",{class:"muted"},s));return[p("span",{class:"muted"},n),...e.map(t)]}function at(n,e,t,o,s){let r=e.setup.labels[t];if(n.hidden=!r,!r)return;n.style[s==="top"?"width":"height"]||=`${Math.min(84,6.2*r.reduce((l,c)=>Math.max(l,c.length),0))+6}px`;let i=Math.ceil(Rt/o.scale),a=[];for(let l=Math.ceil(o.indexAt(0)/i)*i;l<=o.indexAt(o.pixels-1);l+=i){let c=o.toPixel(l+.5),u=p("span",{style:`${s}:${c-Rt/2}px`},r[e.layout.indexAt(t,l)]??"");c>=0&&c<=o.pixels&&a.push(u)}n.replaceChildren(...a)}var Ft=8,_t={font:"11px Menlo, Consolas, monospace",textAlign:"center",textBaseline:"middle"},lt=({rows:n,columns:e})=>e.scale>=30&&n.scale>=14;function jt(n,e){return[n.toPixel(e.start),G(e)*e.pool*n.scale]}function xe(n,e,t){return n.toPixel(e.start+(t+.5)*e.pool)}function qt(n,e,t,o){n.beginPath(),n.arc(e,t,7,0,2*Math.PI);for(let[s,r]of[[4,"#fff"],[2,o]])Object.assign(n,{lineWidth:s,strokeStyle:r}),n.stroke()}function Kn(n,e,t){n.beginPath();for(let o=0;o<e+t;o+=6)n.moveTo(o,0),n.lineTo(o-t,t);Object.assign(n,{lineWidth:.7,strokeStyle:"#999",globalCompositeOperation:"destination-over"}),n.stroke(),n.globalCompositeOperation="source-over"}function Gn(n,{rows:e,columns:t}){n.fillStyle="rgba(255, 255, 255, 0.35)";for(let o=Math.floor(t.start)+1;t.toPixel(o)<t.pixels;o++)n.fillRect(Math.round(t.toPixel(o)),0,1,e.pixels);for(let o=Math.floor(e.start)+1;e.toPixel(o)<e.pixels;o++)n.fillRect(0,Math.round(e.toPixel(o)),t.pixels,1)}function Wt(n,e,t,o,s){let{rows:r,columns:i}=o;n.imageSmoothingEnabled=!1;for(let{tile:u,painted:m}of e){let[[d,g],[h,f]]=[jt(r,u.rows),jt(i,u.columns)];n.clearRect(h,d,f,g),n.drawImage(m.pictures[t],h,d,f,g)}let{tile:a,painted:l}=e.at(-1);if(l.legend.some(([,u])=>u.startsWith("hatched"))&&Kn(n,i.pixels,r.pixels),i.scale>=14&&r.scale>=14&&Gn(n,o),!(s&&lt(o)&&a.short)){for(let[u,m]of l.rings){let[d,g,h]=a.place(u);d===t&&qt(n,xe(i,a.columns,h),xe(r,a.rows,g),m)}return}Object.assign(n,_t);let c=G(a.columns);for(let u=0;u<c*G(a.rows);u++){let[m,d]=[Math.floor(u/c),u%c],g=a.short[a.at(t,m,d)]??"";if(n.measureText(g).width>i.scale-2)continue;let[h=0,f=0,b=0,y=0]=l.pixels[t]?.subarray(4*u,4*u+4)??[];n.fillStyle=.3*h+.59*f+.11*b>140?"#111":"#fff",y<255&&(n.fillStyle=J),n.fillText(g,xe(i,a.columns,d),xe(r,a.rows,m)+.5)}}function Dt({tile:n,painted:e},t,{spread:o}){let[s=NaN,r=NaN]=[n.low[t],n.high[t]];return Number.isNaN(e.values[t])?o.sparse&&!n.flags[t]?[0,0]:[NaN,NaN]:[s>=(o.fillBelow??-1/0)?s:r,r]}function Ut(n,e){let t=[1/0,-1/0];for(let o=0;o<n.tile.high.length;o++){let[s,r]=Dt(n,o,e);s<t[0]&&(t[0]=s),r>t[1]&&(t[1]=r)}return t}function Kt(n,e,t,o,s,[r,i]){let{tile:a,painted:l}=e,[{columns:c},u,m]=[o,o.rows.pixels,G(a.columns)],d=a.columns.pool*c.scale,g=Array.from({length:m},(w,S)=>a.at(t,0,S)),h=w=>i>r?(w-r)/(i-r):w*0+.5,f=g.map(w=>Dt(e,w,s).map(h)),b=w=>f[w]?.[1]??NaN,y=w=>xe(c,a.columns,w),x=(w=0)=>u-Ft-w*(u-2*Ft);n.globalAlpha=d>8?.45:1,g.forEach((w,S)=>{let L=re(a.flags[w]??0,b(S),s);L!==void 0&&(n.fillStyle=L??"rgba(128, 128, 128, 0.3)",n.fillRect(y(S)-Math.max(d,1.5)/2,0,Math.max(d,1.5),u))});let v=s.marks.ink;Object.assign(n,{globalAlpha:1,fillStyle:v,strokeStyle:v,lineJoin:"round"}),n.lineWidth=d<3?1:1.5;for(let w=0,S=0;w<m;w=++S)if(!Number.isNaN(b(w))){for(;!Number.isNaN(b(S+1));)S++;n.beginPath();for(let L=w;L<=S;L++)n.lineTo(y(L),x(b(L)));for(let L=S;L>=w;L--)n.lineTo(y(L),x(f[L]?.[0]));n.fill(),n.stroke();for(let L=w;L<=S&&(d>=8||w===S);L++)n.beginPath(),n.arc(y(L),x(b(L)),2.2,0,2*Math.PI),n.fill()}Object.assign(n,_t,{fillStyle:J}),g.forEach((w,S)=>{let L=a.short?.[w];if(!L||d<30||n.measureText(L).width>d-2)return;let M=Number.isNaN(b(S))?.5:b(S),E=M>.85||M>.15&&(b(S-1)+b(S+1))/2>M;n.fillText(L,y(S),x(M)+(E?12:-11))});for(let[w,S]of d<30?l.rings:[]){let[L,,M]=a.place(w),[E=NaN,C=NaN]=f[M]??[];L===t&&qt(n,y(M),x(Number.isNaN(C)?.5:C>=1-E?C:E),S)}}function Gt(n,e,t,{rows:o,columns:s}){if(s.scale<5||o.scale<5)return;let[r,i]=[s.toPixel(t),o.toPixel(e)];for(let[a,l]of[[1.5,"#fff"],[.5,"#111"]])Object.assign(n,{lineWidth:1,strokeStyle:l}),n.strokeRect(r+a,i+a,s.scale-2*a,o.scale-2*a)}var _e=class{element=p("div",{class:"readout",role:"tooltip",hidden:""});#e;#o;#n;#t="";constructor(e){this.#e=e,this.#o=z(async()=>{let t=this.#n;if(t&&e.layout.axisOf("colour")>=0&&ee(te(t))<=4){let c=await e.engine.texts(t);c&&t===this.#n&&this.#s(`${e.name(t)} = ${c.texts.join(", ")}`);return}let o=t&&await e.engine.probe(t);if(!o||t!==this.#n)return;let s=e.name(t);if(!o.index)return this.#s(s,"zoom in for values");let r=q(t,o.index),i=e.name(e.only(r)),a=e.choices.colouring.pooling!=="largest",l=o.note??(i===s?"":`${a?"largest |x| in":"stands out in"} ${s}`);this.#s(`${i} = ${o.text}`,e.labelsAt(r),l)})}show(e,t,o,s){let r=this.#e.name(e);if(this.element.hidden=!1,`${r} ${t}`!==this.#t){this.#t=`${r} ${t}`,this.#n=t===void 0?e:void 0;let i=q(e,e.start.map(()=>0));this.#n?this.#s(r):this.#s(`${r} = ${t}`,this.#e.labelsAt(i)),this.#n&&this.#o()}this.element.style.left=`${o}px`,this.element.style.top=`${s}px`,this.#r()}hide(){this.element.hidden=!0,this.#n=void 0,this.#t=""}#s(e,...t){let{reduction:o}=this.#e.layout,s=[...t,o?`${o==="max"?"max |x|":o} over the slices`:""];this.element.replaceChildren(p("code",{},e),...s.filter(Boolean).map(r=>p("div",{},r))),this.#r()}#r(){this.element.style.margin="0";let[e,t]=[this.#e.session.card,this.element].map(o=>o.getBoundingClientRect());!e||!t||(this.element.style.margin=`${Math.max(0,e.top-t.top)}px 0 0 ${-Math.max(0,t.right-e.right)}px`)}};var Vt=.2,Vn="Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.",pe=class{element;caption=p("div",{class:"row"});geometry;form;onChange=()=>{};onSteer=()=>{};drifted=!1;#e;#o=p("canvas",{tabindex:"0",role:"img","aria-label":Vn,"aria-busy":"true"});#n=p("div",{class:"scale"});#t=[p("div",{class:"ticks down"}),p("div",{class:"ticks along"})];#s;#r=z(()=>this.#w());#i;#a;#u;#m=[0,1];#l;#c=!1;#p=0;constructor(e,t){this.#e=e,this.form=`${e.layout.form} ${e.isImage}`,this.geometry=new je(e,t);let o=e.choices.viewport;for(let r of o?.form===this.form?["rows","columns"]:[])this.geometry[r].zoom(o?.[r][0]??0,0),this.geometry[r].moveTo(o?.[r][1]??0);this.#s=new _e(e);let s=p("div",{class:"pane"},this.#o,this.#n,this.#s.element);this.element=p("div",{class:"ticked"},...this.#t,s),ze(this.#o,this),this.refresh()}get hasDrawn(){return!!this.#u}get visible(){let{rows:e,columns:t}=this.geometry,o=s=>({start:s.indexAt(0),stop:s.atHome?s.size:s.indexAt(s.pixels-.5)+1});return this.#d({rows:o(e),columns:o(t)})}refresh(){let{rows:e,columns:t}=this.geometry,o=s=>[s.atHome?0:s.scale,s.start];this.#e.choices.viewport={form:this.form,rows:o(e),columns:o(t)},this.#o.ariaBusy="true",this.#r(),this.#f()}recolour(){let e=t=>t&&{tile:t.tile,painted:rt(t.tile,this.#e)};[this.#i,this.#a]=[e(this.#i),e(this.#a)],this.refresh()}jump(){let[,e=0,t=0]=this.#b()??[];for(let[o,s]of[[this.geometry.rows,e],[this.geometry.columns,t]])o.zoom(1/0,0),o.centre(s);this.#l=void 0,this.#c=!0,this.refresh()}zoomBy(e,t,o){let[,...s]=t===void 0?[]:this.geometry.locate(t,o??0);this.geometry.zoomBy(e,...s),this.refresh(),this.onSteer()}panBy(e,t){let{rows:o,columns:s}=this.geometry;o.moveTo(o.start+t/o.scale),s.moveTo(s.start+e/s.scale),this.refresh(),this.onSteer()}reset(){this.#c=!1,this.zoomBy(0)}pointAt(e){this.#l=e,this.#c=!1,this.#f(),this.onSteer()}follow(e){for(let t of["rows","columns"]){let o=e.geometry[t];this.geometry[t].zoom(o.atHome?0:o.scale,0),this.geometry[t].moveTo(o.start)}[this.#l,this.#c]=[e.#l,e.#c],this.refresh()}async pick(e,t){let[o,s]=[this.#e,this.#u],r=s&&this.#y(this.#g([e,t]),s),i=r&&await o.engine.probe(r);if(!i?.index||!r)return;o.cursor=q(r,i.index);let a=new Array(o.setup.rank).fill(0);for(let[l,c]of o.setup.axes.entries())a[c]=o.cursor[l]??null;o.session.link.state?.set("clicked",a),this.#f()}#d(e){let{layout:t}=this.#e,o=Object.entries(e).map(([s,r])=>[t.axisOf(s),r]);return t.selection(Object.fromEntries(o))}#g([e,t]){let[o,...s]=this.geometry.locate(e,t);return[o,this.geometry.rows.indexAt(s[1]),this.geometry.columns.indexAt(s[0])]}#b(){let{cursor:e,layout:t}=this.#e,o=t.axes.every((r,i)=>r.role!=="slider"||r.index===e?.[i]),s=["panels","rows","columns"].map(r=>{let i=t.axisOf(r);return i<0?0:t.position(i,e?.[i]??-1)});return e&&o&&!s.includes(void 0)?s:void 0}#y([e,t,o],{tile:s}){let r=(i,{size:a},{pool:l})=>{let c=i-i%l;return{start:c,stop:Math.min(a,c+l)}};return this.#d({panels:{start:e,stop:e+1},rows:r(t,this.geometry.rows,s.rows),columns:r(o,this.geometry.columns,s.columns)})}#x(e){let{rows:t,columns:o}=this.geometry,s=e?.tile;return s?.key===Fe(this.#e)&&t.isCoveredBy(s.rows)&&o.isCoveredBy(s.columns)}get#h(){let e=this.#e;return!e.session.signal.aborted&&this.form===`${e.layout.form} ${e.isImage}`}async#w(){let{atHome:e,rows:t,columns:o,panels:s}=this.geometry,r=e?this.#i:this.#a,i=lt(this.geometry)&&!r?.tile.short&&s===1;if(!this.#h||this.#x(r)&&!i)return;let a=await Nt(this.#e,t.stretch(Vt),o.stretch(Vt));if(!a||!this.#h)return;let l={tile:a,painted:rt(a,this.#e)};e?this.#i=l:this.#a=l,this.drifted||=!!a.drifted,this.#f()}#f(){this.#p||=requestAnimationFrame(()=>{this.#p=0,this.#h&&(this.#v(),this.onChange())})}#v(){let[e,t,o]=[this.#e,this.geometry,this.#o],s=[this.#i,t.atHome?void 0:this.#a].filter(f=>f!==void 0),r=s.filter(({tile:f})=>f.key===Fe(e)),i=r.length?r:s.slice(-1),[a,l]=[i.at(-1),this.#x(i.at(-1))];o.classList.toggle("outdated",!l),o.classList.toggle("zoomed",!t.atHome),o.ariaBusy=String(!l);let c=D(o,...t.size),[u,m,d]=["rows","columns","panels"].map(f=>e.layout.axisOf(f));if(at(this.#t[0],e,t.panels>1?-1:u,t.rows,"top"),at(this.#t[1],e,t.panels>1?-1:m,t.columns,"left"),!c||!a)return;a!==this.#u&&this.#M(a);let g=this.#l&&this.#g(this.#l),h=this.#b();for(let f=0;f<t.panels;f++){if(c.save(),c.translate(...t.corner(f)),c.beginPath(),c.rect(0,-t.title,t.columns.pixels,t.title+t.rows.pixels),c.clip(),t.title){let b=e.layout.indexAt(d,f);Object.assign(c,{font:"10px system-ui, sans-serif",fillStyle:J}),c.fillText(e.label(d,b)??String(b*(e.factors[d]??1)),0,-3),c.beginPath(),c.rect(0,0,t.columns.pixels,t.rows.pixels),c.clip()}t.isLine?Kt(c,a,f,t,e.setup,this.#m):Wt(c,i,f,t,e.layout.axisOf("colour")<0);for(let b of t.isLine?[]:[h,g])b?.[0]===f&&Gt(c,b[1],b[2],t);c.restore()}this.#S(g??(this.#c?h:void 0),l?a:void 0)}#M(e){let{setup:t}=this.#e;if(this.#u=e,this.caption.replaceChildren(...Bt(e.painted)),!this.geometry.isLine){this.#n.replaceChildren(...zt(e.painted));return}this.#m=Ut(e,t);let[o,s]=this.#m,r=[s,o].map(i=>j(t.spread,i,X(o,s,3)));this.#n.replaceChildren(...s>=o?[it(...r)]:[])}#S(e,t){let{rows:o,columns:s}=this.geometry,[r=0,i=0,a=0]=e??[],[l,c]=[s.toPixel(a+1),o.toPixel(i+.5)],u=this.#l||l>0&&l<=s.pixels+1&&c>0&&c<=o.pixels;if(!e||!t||!u){this.#s.hide();return}let{tile:m}=t,d=(y=0)=>m.exact?.[m.at(r,i-m.rows.start,a-m.columns.start,y)],g=this.#e.layout.axisOf("colour")>=0,[h,f]=this.geometry.corner(r),b=g&&d()?[0,1,2].map(d).join(", "):d();this.#s.show(this.#y(e,t),b,h+l+6,f+Math.min(c,o.pixels))}};var Yn=68;async function Jn(n,e){let t=(i,a={})=>({key:e,method:i,params:a}),o={request:(i,a,l)=>n.link.request("child",t(i,a),l)},s=(i,a)=>n.ask("child",t(i,a)),r=(await s("open"))?.picture;return r?me.open({...n,link:o,ask:s,choices:new Map},r):void 0}async function Yt(n,e){let{card:t}=n,o=await Promise.all(e.panes.map(f=>Jn(n,f))),s=o.filter(f=>f!==void 0),[r,i]=[s[0],t.querySelector(".nbt-panes")];if(!r||!i||s.length<o.length||n.signal.aborted)return;let a=f=>f.map((b,y)=>Math.floor(b/(r.factors[y]??1)));a(e.places.at(-1)??[]).forEach((f,b)=>{r.layout.use(b).role==="slider"&&(r.layout.use(b).index=f)});let l=s.map((f,b)=>{f.choices.layout=r.layout;let y=i.querySelectorAll(".nbt-figure")[b],x=Number.parseInt(y.parentElement?.style.width??"",10),v=new pe(f,Math.min(x,i.clientWidth||x)-Yn);return I(y,v.element,p("div",{class:"small"},v.caption)),v}),c=p("code");for(let f of l)f.onSteer=()=>{for(let b of l)b!==f&&b.follow(f)},f.onChange=()=>{c.textContent=r.name(f.visible)};r.on(["layout"],()=>{for(let f of l)f.refresh()}),t.querySelectorAll(".nbt-place").forEach((f,b)=>{f.style.textDecoration="underline dotted",B(f,"jump to it",()=>{for(let y of s)y.jumpTo(a(e.places[b]??[]));for(let y of l)y.jump()})});let u=l.at(-1),m=p("span",{class:"zoom"},A("\u2212","zoom out",()=>u.zoomBy(1/3)),A("+","zoom in",()=>u.zoomBy(3)),A("fit","show the whole slice",()=>u.reset())),d=p("span",{class:"small muted"},r.setup.current?"current values":""),g=p("span",{class:"small warning"},r.setup.local?.note??""),h=p("div",{class:"row"},m,Ce(r),c,d,g);i.before(I(p("div",{style:"margin:4px 0 2px"}),h)),t.addEventListener("pointerleave",()=>u.pointAt(),{signal:n.signal})}function Xn(n="",e=""){return typeof n=="number"&&typeof e=="number"?n-e:String(n).localeCompare(String(e),void 0,{numeric:!0})}function Jt(n,e,t,o){let s=[...n.querySelectorAll(".nbt-sort")],r=[...n.querySelectorAll(".nbt-row")].map((c,u)=>({row:c,keys:e[u]})),i=p("span",{"aria-hidden":"true"}),a=()=>t.get(o),l=()=>{let c=a();if(!c)return;let{column:u,descending:m}=c;r.sort((d,g)=>Xn(d.keys?.[u],g.keys?.[u])*(m?-1:1)),n.append(...r.map(({row:d})=>d)),i.textContent=m?" \u25BE":" \u25B4",s[u]?.append(i)};s.forEach((c,u)=>{B(c,`sort by ${c.textContent}`,()=>{let m=a(),d=typeof e[0]?.[u]=="number",g=m?.column===u?!m.descending:d;t.set(o,{column:u,descending:g}),l()})}),l()}function de(n,e){return Number(new RegExp(`nbt-${e}-(\\d+)`).exec(n.className)?.[1])}function ae(n,e,t,o={}){let s=new WeakSet,r=async l=>{let c=/nbt-gap-(\d+)-(\d+)-(\d+)/.exec(l.className)?.slice(1).map(Number);if(s.has(l))return;s.add(l);let u=await n.ask("nodes",{nodes:c,...o});if(s.delete(l),!u)return;let m=p("template");m.innerHTML=u.html,i(m.content),l.replaceWith(m.content)},i=l=>{for(let c of l.querySelectorAll(".nbt-gap"))B(c,"show more",()=>r(c));for(let c of l.querySelectorAll("[class^=nbt-leaf-]"))B(c,"open it",()=>t(de(c,"leaf")))};i(e);let a=({target:l})=>{let c=l,u=c.querySelector(":scope > div > .nbt-gap:only-child");c.open&&u&&r(u)};e.addEventListener("toggle",a,!0)}var Xt=["B","KiB","MiB","GiB","TiB","PiB"];function _(n){let[e,t]=[n,0];for(;Math.abs(e)>=1023.5&&t<Xt.length-1;)e/=1024,t++;let o=10**(e>=100?0:e>=10?1:2),s=e*o;return`${(s%1===.5?2*Math.round(s/2):Math.round(s))/o} ${Xt[t]}`}var we=12,Qn=12,[Qt,Zt,en]=["#2f6fb7","#a9c7e8","#e8b04b"];function Zn(n,e){let t=n.reduce((i,a)=>i+a.size,0),o=Math.max(n[0]?.size??1,t/Qn,1)/e,[s,r]=[0,0];return n.map(i=>{let a=Math.max(3,Math.floor(i.size/o));return s+a>e&&([s,r]=[0,r+we]),s+=a+2,{segment:i,x:s-a-2,y:r,width:a}})}function eo(n,e,t){let o=D(n,t,(e.at(-1)?.y??0)+we);if(o)for(let{segment:s,x:r,y:i,width:a}of e){o.fillStyle=s.blocks.length?en:Zt,o.fillRect(r,i,a,we-2),o.beginPath();let l=a/s.size;for(let[c,u]of s.blocks)o.rect(r+c*l,i,Math.min(a-c*l,u*l),we-2);o.fillStyle=Qt,o.fill()}}function to({segment:n,x:e,width:t},o,s){let r=(o-e)/t*n.size,[i=0,a=0,l=0]=n.blocks.findLast(([m])=>m<=r)??[],c=n.blocks.find(([m])=>m>r)?.[0]??n.size;return`${r<i+a?`${_(a)} from ${s[l]}`:`${_(c-i-a)} free`}, in a segment of ${_(n.size)} (${n.kind})`}function tn({maps:n,places:e},t){let o=p("canvas",{role:"img","aria-label":"map of segments and blocks"}),s=p("div",{class:"muted"}),r=p("div",{role:"tooltip"},"\xA0"),i=[],a=n.map(u=>{let m=()=>{i=Zn(u.segments,t),eo(o,i,t),s.textContent=u.words;for(let g of a)g.ariaPressed=String(g===d)},d=A(u.name,`segments at ${u.name}`,m);return d});a[0]?.click(),o.addEventListener("pointermove",({offsetX:u,offsetY:m})=>{let d=i.find(g=>m>=g.y&&m<g.y+we&&u>=g.x&&u<g.x+g.width);r.textContent=d?to(d,u,e):"\xA0"});let l=Object.entries({allocated:Qt,cached:Zt,fragmented:en}).map(([u,m])=>p("span",{},p("span",{style:`color:${m}`},"\u25A0 "),u)),c=p("div",{class:"row"},p("span",{class:"tools"},...a),...l);return p("div",{class:"small map"},c,s,o,r)}var ct=130,ut=14,no=1.06,oo="#f0047f",so="Live bytes over time. Click to pick a moment; double-click to zoom, and drag to pan.",qe=class{element;#e=p("canvas",{tabindex:"0",role:"img","aria-label":so});#o=p("div",{class:"readout",role:"tooltip",hidden:""});#n;#t;#s;#r;#i;#a=0;#u=0;constructor(e,t,o){let s=e.info.events+1;this.#n=e,this.#i=o,this.#t=new oe(s,1,t,t,Math.max(12,t/s));let r=e.live[e.info.peak]??0;this.#s=e.info.reserved.reduce((l,[,c])=>Math.max(l,c),r),this.#r=e.info.spans.length?ut:0;let i=[_(this.#s),"0"].map(l=>p("div",{},l)),a=p("div",{class:"ends muted small"},...i);a.style.marginTop=`${this.#r}px`,this.element=p("div",{class:"pane"},this.#e,a,this.#o),ze(this.#e,this)}setWidth(e){this.#t.setRoom(e),this.#l()}show(e){this.#a=e;let t=this.#t.toPixel(e);(t<-1||t>this.#t.pixels)&&this.#t.centre(e),this.#l()}zoomBy(e,t=this.#t.toPixel(this.#a+.5)){this.#t.zoom(this.#t.scale*e,Math.max(0,Math.min(this.#t.pixels,t))),this.#l()}panBy(e){this.#t.moveTo(this.#t.start+e/this.#t.scale),this.#l()}reset(){this.zoomBy(0)}pick(e){this.#i(this.#m(Math.floor(e)))}pointAt(e){if(this.#o.hidden=!e,!e)return;let[t,o]=[this.#n,this.#m(Math.floor(e[0]))],s=t.reservedAt(o),r=`${_(t.live[o]??0)} live`,i=t.info.spans.filter(([,c,u])=>c<=o&&o<=u);this.#o.replaceChildren(p("code",{},s===void 0?r:`${r}, ${_(s)} reserved`),...[mt(t,o),...i.slice(-2).map(([c])=>c)].map(c=>p("div",{},c)));let l=e[0]>this.#t.pixels/2?e[0]-10-this.#o.offsetWidth:e[0]+10;this.#o.style.left=`${Math.max(0,l)}px`,this.#o.style.top=`${Math.max(e[1],this.#o.offsetHeight)}px`}#m(e){let t=e+1>=this.#t.pixels?1:0;return this.#n.highest(this.#t.indexAt(e),this.#t.indexAt(e+1)+t)}#l(){this.#u||=requestAnimationFrame(()=>{this.#u=0;let e=D(this.#e,this.#t.pixels,this.#r+ct);this.#e.classList.toggle("zoomed",!this.#t.atHome),this.#e.ariaBusy="false",e&&(this.#p(e),this.#d(e))})}#c(e){return this.#r+ct*(1-e/(Math.max(this.#s,1)*no))}#p(e){let t=Array.from({length:this.#t.pixels},(i,a)=>this.#m(a)),o=this.#n.columns(t),s=(i,a)=>{e.beginPath(),e.moveTo(0,this.#c(0)),a.forEach((l,c)=>{e.lineTo(c,this.#c(l)),e.lineTo(c+1,this.#c(l))}),e.lineTo(a.length,this.#c(0)),e.fillStyle=i,e.fill()},r=t.map(i=>this.#n.reservedAt(i)??0);s("rgba(128, 128, 128, 0.16)",r);for(let[i,a]of[...this.#n.info.colours.entries()].reverse()){let l=o.map(({layers:c})=>c.slice(0,i+1).reduce((u,m)=>u+m));s(a,l)}}#d(e){let[t,{info:o,live:s}]=[this.#t,this.#n];Object.assign(e,{font:"10px system-ui, sans-serif",textBaseline:"middle"});let r=-1/0;for(let[l,c,u]of o.spans){let[m,d]=[Math.max(0,t.toPixel(c)),t.toPixel(u+1)];if(d<0||m>t.pixels)continue;e.fillStyle="rgba(128, 128, 128, 0.22)",e.fillRect(m,0,Math.max(1,d-m-1),ut-2);let g=[l,l.split("#")[0]??""].find(h=>e.measureText(h).width+6<d-m);!g||m<r||(e.fillStyle=J,e.fillText(g,m+3,ut/2-1),r=m+e.measureText(g).width+6)}let i=l=>t.toPixel(l+.5),a=(l,c,u)=>{let m=i(l);m<0||m>t.pixels||(e.fillStyle=u,e.fillRect(Math.min(Math.floor(m),t.pixels-c),this.#r,c,ct))};a(this.#a,1,J);for(let l of o.ooms)a(l,2,oo);e.beginPath(),e.arc(i(o.peak),this.#c(s[o.peak]??0),3,0,2*Math.PI),Object.assign(e,{strokeStyle:J,lineWidth:1.5}),e.stroke()}};function mt({info:n,milliseconds:e},t){if(n.ooms.includes(t))return"the OOM";if(t===n.peak&&n.events>1)return"the peak";if(t===n.events)return"the end";let o=e?`, ${e[t]?.toFixed(1)} ms`:"";return`event ${t.toLocaleString("en")}${o}`}var ro=8,nn=5;function pt(n,e,t=ro){let o=n.totals(e),s=`live at ${mt(n,e)}: ${_(n.live[e]??0)}`,r=p("div",{class:"site titles"},p("span",{class:"muted"},s),...["count","bytes"].map(u=>p("span",{class:"muted number"},u))),i=o[0]?.bytes||1,a=o.slice(0,t).map(u=>io(n,e,u,i)),l=p("div",{},r,...a),c=o.slice(t);if(c.length){let u=_(c.reduce((d,g)=>d+g.bytes,0)),m=()=>l.replaceWith(pt(n,e,t*4));l.append(A(`${c.length} more, ${u}`,"show more call sites",m))}return l}function io(n,e,t,o){let[s="",r=""]=n.info.sites[t.key]??[],i=p("div",{class:"meter"});i.style.width=`${Math.max(1,100*t.bytes/o)}%`,i.style.background=n.info.colours[n.colourOf(t.key)]??"";let a=p("summary",{class:"site"},p("span",{},p("code",{},s),p("span",{class:"muted"},r)),p("span",{class:"muted number"},t.count.toLocaleString("en")),p("span",{class:"number"},_(t.bytes)),i),l=p("details",{},a),c=()=>{let u=n.totals(e,t.key),m=u.length-nn;l.append(...u.slice(0,nn).map(d=>ao(n,d))),m>0&&l.append(p("div",{class:"stack muted"},`\u2026 ${m} smaller stacks`))};return l.addEventListener("toggle",c,{once:!0}),l}function ao({info:n},{key:e,bytes:t,count:o}){let s=(n.stacks[e]??[]).map(i=>{let[a="",l="",c="",u]=n.frames[i]??[],m=[p("code",{},a)," ",p("span",{class:"muted"},l)];return p("div",{class:u?"":"muted",title:c},...m)}),r=s.length?"":", with no frames recorded";return p("div",{class:"stack"},p("b",{},`${_(t)} in ${o}${r}`),...s)}var We=class n{info;milliseconds;live;#e;#o;#n;#t;#s;static async unpack(e){let t=async r=>new Uint32Array(await U(r)),o={birth:await t(e.birth),death:await t(e.death),size:new Float64Array(await U(e.size)),stack:await t(e.stack),site:await t(e.site)},s=e.milliseconds?new Float32Array(await U(e.milliseconds)):void 0;return new n(e,o,s)}constructor(e,t,o){this.info=e,this.#e=t,this.milliseconds=o;let s=e.sites.map((a,l)=>this.colourOf(l));this.#o=Uint8Array.from(t.site,a=>s[a]??0),this.#n=new Float64Array(e.colours.length),this.#t=new Int32Array(e.events+2).fill(-1),this.#s=new Int32Array(e.events+2).fill(-1);let r=new Float64Array(e.events+2);t.size.forEach((a,l)=>{let[c,u]=[t.birth[l]??0,t.death[l]??0];c?this.#t[c]=l:this.#r(this.#n,l,1),this.#s[u]=l,r[c]=(r[c]??0)+a,r[u]=(r[u]??0)-a});let i=0;this.live=r.subarray(0,-1).map(a=>(i+=a,i))}colourOf(e){let t=this.info.coloured.indexOf(e);return t<0?this.info.colours.length-1:t}#r(e,t,o){if(t<0)return;let s=this.#o[t]??0;e[s]=(e[s]??0)+o*(this.#e.size[t]??0)}highest(e,t){let o=e;for(let s=e+1;s<t;s++)(this.live[s]??0)>(this.live[o]??0)&&(o=s);return o}columns(e){let t=this.#n.slice(),o=0;return e.map(s=>{for(;o<s;)o++,this.#r(t,this.#t[o]??-1,1),this.#r(t,this.#s[o]??-1,-1);return{moment:s,layers:t.slice()}})}reservedAt(e){let{reserved:t}=this.info,[o,s]=[0,t.length];for(;s-o>1;){let r=o+s>>1;(t[r]?.[0]??0)<=e?o=r:s=r}return t[o]?.[1]}totals(e,t){let o=this.#e,s=t===void 0?o.site:o.stack,r=new Map;return s.forEach((i,a)=>{if(!((o.birth[a]??0)<=e&&e<(o.death[a]??0))||t!==void 0&&o.site[a]!==t)return;let c=r.get(i)??{key:i,bytes:0,count:0};c.bytes+=o.size[a]??0,c.count++,r.set(i,c)}),[...r.values()].sort((i,a)=>a.bytes-i.bytes||i.key-a.key)}};var lo=64;async function on(n,e){let{card:t,signal:o}=n,s=t.querySelector(".nbt-trace");co(n,e);let r=await n.ask("trace",{device:[e]}),i=r&&await We.unpack(r);if(!i||o.aborted)return;let a=p("div"),l=()=>Math.max(120,(s.clientWidth||720)-lo),c=x=>{a.replaceChildren(pt(i,x)),u.show(x)},u=new qe(i,l(),c),m=new ResizeObserver(()=>u.setWidth(l()));m.observe(s),o.addEventListener("abort",()=>m.disconnect());let{events:d,peak:g,focus:h,remarks:f}=i.info,b=p("span",{class:"zoom"},A("peak","go to the peak",()=>c(g)),A("end","go to the end",()=>c(d)),A("\u2212","zoom out",()=>u.zoomBy(1/3)),A("+","zoom in",()=>u.zoomBy(3)),A("fit","show the whole trace",()=>u.reset()));s.querySelector(".nbt-caption")?.setAttribute("slot","caption");let y=p("div",{class:"row"},p("slot",{name:"caption"}));d>1&&y.append(b),I(s,...d>1?[u.element]:[],y,a),c(h),t.querySelectorAll(".nbt-remark").forEach((x,v)=>{B(x,"go to that moment",()=>c(f[v]??h))})}function co(n,e){let t=n.card.querySelector(".nbt-segments"),o=t?.lastElementChild,s=async()=>{if(!t?.open||o.shadowRoot)return;let r=await n.ask("segments",{device:[e]});r&&!o.shadowRoot&&I(o,tn(r,o.clientWidth||720))};t?.addEventListener("toggle",s),s()}var uo=2e3;function sn(n){let{card:e,choices:t,signal:o}=n,s=A("refresh","refresh",async()=>{t.set("pressed",!0),await n.reopen("refresh")});t.delete("pressed")&&queueMicrotask(()=>s.focus({preventScroll:!0}));let r=A("auto","refresh every two seconds",()=>{t.set("auto",!t.get("auto")),r.ariaPressed=String(t.get("auto"))});r.ariaPressed=String(!!t.get("auto"));let[i,a]=[!1,!1],l=new IntersectionObserver(u=>{i=u.at(-1)?.isIntersecting??!1});l.observe(e);let c=setInterval(async()=>{let u=a||document.hidden||e.querySelector(".nbt-opened");!t.get("auto")||!i||u||(a=!0,await n.reopen("refresh"),a=!1)},uo);return o.addEventListener("abort",()=>{clearInterval(c),l.disconnect()}),[s,r]}function rn({card:n,choices:e,signal:t}){let o=({target:r})=>{let i=r,a=i.firstElementChild?.querySelector("span")?.firstChild;a instanceof Text&&(a.data=a.data.replace(/^[▸▾]/,i.open?"\u25BE":"\u25B8"))};n.addEventListener("toggle",o,{capture:!0,signal:t});let s=new Map;for(let r of n.querySelectorAll("details")){let i=r.firstElementChild,a=(i?.querySelector("span")??i)?.textContent??"";s.set(a,(s.get(a)??0)+1);let l=`fold ${a} ${s.get(a)}`;e.get(l)&&(r.open=!0),r.addEventListener("toggle",()=>e.set(l,r.open))}}function an(n,e){let{card:t}=n,o=i=>[...t.querySelectorAll(i)],s=mo(n,e);o(".nbt-table").forEach((i,a)=>{Jt(i,e.tables[a]??[],n.choices,`sort ${a}`),e.openable&&ae(n,i,s,{generation:[e.generation]})}),rn(n);let r=({target:i})=>{let a=i;a.style.textOverflow&&a.scrollWidth>a.clientWidth&&(a.title=a.textContent)};t.addEventListener("pointerover",r,{signal:n.signal});for(let i of o("[class^=nbt-rank-]"))B(i,"show this one",()=>n.reopen("choose",{device:[de(i,"rank")]}));if(e.trace!==null&&on(n,e.trace),!!e.refreshable){o(".nbt-head").forEach((i,a)=>{let l=(e.actions[a]??[]).map(u=>A(u,u,()=>n.reopen("act",{action:u,device:[a]}))),c=p("span",{class:"tools"},...l,...a?[]:sn(n));i.append(I(p("span",{style:"margin-left:auto"}),c))});for(let i of o("[class^=nbt-release-]")){let a=[e.generation,de(i,"release")],l=A("release","release",()=>n.reopen("release",{node:a}));l.addEventListener("click",c=>c.stopPropagation()),I(i,l)}}}function mo(n,{generation:e}){let t=p("div",{class:"nbt-opened",style:"margin-top:6px"}),o,s=()=>{o?.stop(),t.remove()};return r=>{s();let i=p("div");t.replaceChildren(I(p("div"),A("close","close",s)),i),n.card.append(t),o=n.child(i,`${e}-${r}`)}}var po=7;function ln(n,e){let{card:t}=n,[o,s]=[t.firstElementChild,t.querySelector(".nbt-listing")],r=s?.querySelector(".nbt-rows");if(!o||!s||!r)return;let i=fo(n);ae(n,r,i.open);let a={words:"",column:null,descending:!1},l=z(async()=>{let m=await n.ask("search",{...a});if(!m||n.signal.aborted)return;i.close();let d=p("div",{class:"nbt-rows"});d.innerHTML=m.html,r?.replaceWith(d),r=d,ae(n,d,i.open)}),c=[...s.querySelectorAll("[class^=nbt-sort-]")],u=c.map(m=>m.textContent);if(c.forEach(m=>{let d=de(m,"sort"),g=d>0;B(m,"sort by this",()=>{a.column!==d?Object.assign(a,{column:d,descending:g}):a.descending===g?a.descending=!g:a.column=null,c.forEach((h,f)=>{let b=h===m&&a.column!==null;h.textContent=`${u[f]}${b?a.descending?"\u25BE":"\u25B4":""}`}),l()})}),e.rows>=po){let m=p("input",{class:"slices","aria-label":"filter",placeholder:"filter"});Object.assign(m,{size:12,spellcheck:!1}),m.addEventListener("input",()=>{a.words=m.value,l()}),o.append(I(p("span"),m))}e.unfinished&&o.append(I(p("span"),Ae(n)))}function fo(n){let e,t=()=>{e?.child.stop(),e?.slot.remove(),e=void 0};return{open:async s=>{let r=e?.number===s;if(t(),r)return;let[i,a]=[p("div"),p("div",{class:"row"},A("close","close",t))],l=p("div",{class:"nbt-opened"},i,I(p("div"),a));l.style.cssText="margin:2px 0 8px;padding:4px 10px 6px;border:1px solid rgba(128,128,128,.3);border-radius:6px",n.card.querySelector(`.nbt-leaf-${s}`)?.after(l),e={number:s,slot:l,child:n.child(i,String(s))};let c=(await n.ask("code",{key:s}))?.code;if(!c)return;let u=p("span",{class:"small muted",role:"status"}),m=A("copy","copy the path as Python",async()=>{let d=navigator.clipboard?.writeText(c)??Promise.reject();u.textContent=await d.then(()=>"copied",()=>"not copied: select it")});a.append(p("span",{class:"tools"},p("code",{},c),m),u)},close:t}}function cn(n){let e=new Map;for(let t of n.card.querySelectorAll("details")){let o=/\bnbt-child-(\w+)/.exec(t.className)?.[1];if(!o)continue;let s,r=()=>(t.open=!0,t.style.flexBasis="100%",s??=n.child(t.lastElementChild,o),s);t.addEventListener("toggle",()=>{t.open?r():t.style.flexBasis=""}),t.open&&r(),e.set(o,r)}return e}function un(n,e){let t=p("div",{class:"nbt-opened"}),o=p("div"),s,r=()=>{s?.child.stop(),s=void 0,t.remove()},i=c=>(s?.number!==c&&(s={number:c,child:n.child(o,String(c))}),a.show(c),t.isConnected||n.card.append(t),s.child),a=Ee("sequence",e,i),l=p("div",{class:"row"},a.element,A("close","close",r));return t.append(I(p("div",{style:"margin:6px 0 2px"}),l),o),i}var fe=n=>Object.fromEntries(n.map(e=>[e,e]));function mn(n){let e=p("div",{class:"row panel"}),t=r=>{Object.assign(n.choices.colouring,r),n.tell("colour")},o=n.setup.spread.sparse?{}:fe(["mean","rms"]),s=[["map",fe([...new Set(["auto",...n.setup.choices])]),r=>r.map,r=>t({map:r})],["scale",fe(["linear","log","symlog"]),r=>r.norm,r=>t({norm:r})],["range",fe(["robust","full"]),r=>Array.isArray(r.range)?"":r.range,r=>t({range:r})],["pooling",{largest:"largest |x|",...fe(["max","min"]),...o},r=>r.pooling,r=>t({pooling:r})],["panels",fe(["shared","separate"]),r=>r.separate?"separate":"shared",r=>t({separate:r==="separate"})]];for(let[r,i,a,l]of s){let c=Z(`colour ${r}`,i,a(n.choices.colouring),l);n.on(["colour","layout"],()=>{c.value=a(n.choices.colouring)}),e.append(p("label",{class:"tools"},p("span",{class:"muted"},r),c))}return e}var De=90;function pn(n,e){let t=p("div",{class:"panel distribution"}),o=!1,s=()=>{},r=z(async()=>{if(!n.choices.open.has("distribution"))return;let i=await n.engine.spread(n.layout.selection(),o);if(o=!1,!i)return;if(!i.counts)return t.replaceChildren("there is no finite value");let a=A("count exactly","count exactly",()=>{o=!0,a.disabled=!0,r()}),[l,c]=go(n,i,e());s=c;let u=h=>j(n.setup.spread,h,X(i.low,i.high,4)),m=n.setup.spread.sparse?" stored":"",d=`${i.exact?"all":"a sample of"} ${K(i.total)} finite${m} values`,g=n.setup.quantiles.map((h,f)=>{let b=i.quantiles[f]??null;return p("span",{},p("span",{class:"muted"},`${100*h}% `),b===null?"unknown":u(b))});t.replaceChildren(l,p("div",{class:"row spread small",style:`width:${e()}px`},...[u(i.low),"square-root heights; drag to set the colour range",u(i.high)].map((h,f)=>p("span",{class:f===1?"muted":""},h))),p("div",{class:"row"},...g,p("span",{class:"muted"},d),...i.exact?[]:[a]),ho(n,i))});return n.on(["layout"],r),n.on(["colour"],()=>s()),r(),t}function ho({setup:n},{lost:e,total:t,exact:o}){let s=(i=0)=>i?o?`${K(i)} (${ye(i,t)})`:`about ${ye(i,t)}`:o?"0":"none seen",r=(i,a,l)=>p("tr",{},p("th",{},a),...l.map(c=>p(i,{},c)));return p("table",{},r("th","",Object.keys(n.formats)),r("td","would overflow",e.map(([i])=>s(i))),r("td","would flush to 0",e.map(([,i])=>s(i))))}function go(n,{low:e,high:t,counts:o},s){let r=p("canvas",{role:"img","aria-label":"histogram"}),i=o??[],a=()=>{let m=D(r,s,De);if(!m)return;let{range:d}=n.choices.colouring;if(Array.isArray(d)){let[f=0,b=0]=d.map(y=>(y-e)/(t-e)*s);m.fillStyle="rgba(230, 160, 20, 0.25)",m.fillRect(f,0,b-f,De)}m.fillStyle=n.setup.marks.ink;let[g,h]=[Math.max(...i),s/i.length];i.forEach((f,b)=>{let y=f?Math.max(1.5,Math.sqrt(f/g)*De):0;m.fillRect(Math.round(b*h),De-y,Math.max(1,Math.round(h)-1),y)})},l,c=({offsetX:m})=>e+Math.max(0,Math.min(1,m/s))*(t-e),u=m=>{n.choices.colouring.range=m,n.tell("colour")};return r.addEventListener("pointerdown",m=>{r.setPointerCapture(m.pointerId),l=c(m)}),r.addEventListener("pointermove",m=>{let d=c(m);l!==void 0&&d!==l&&u([Math.min(l,d),Math.max(l,d)])}),r.addEventListener("lostpointercapture",()=>{l=void 0}),r.addEventListener("dblclick",()=>u("robust")),a(),[r,a]}function Ue(n,e,t){let o=!0,r=Z(e,{all:"in all slices",one:"in this slice"},"all",c=>{o=c==="all",t()}),i=p("span",{},r),a=()=>{i.hidden=n.layout.axisOf("slider")<0};return n.on(["layout"],a),a(),{element:i,selection:(c={})=>n.layout.selection(c,o)}}function dn(n){let{engine:e}=n,t=p("div",{class:"row",role:"status"}),o=Ue(n,"search",()=>t.replaceChildren()),s=o.selection,r="";n.on(["layout"],()=>{r!==JSON.stringify(s())&&t.replaceChildren()});let i=(f,b,y)=>{b!==void 0&&(t.textContent=b?"":y,b&&n.jumpTo(q(f,b)))},a=async(f,b)=>{let y=s(),x=n.cursor?.map((S,L)=>S===null||y.count[L]===1?0:n.layout.position(L,S)),v=x?.every(S=>S!==void 0)?x:null;t.textContent="searching\u2026";let w=await e.find(y,{after:v,backwards:f,threshold:b});w&&!w.index&&v&&(w=await e.find(y,{after:null,backwards:f,threshold:b})),i(y,w?.index,"there is none")},l=(f,b)=>[A("\u25C2",`previous ${f}`,()=>a(!0,b())),A("\u25B8",`next ${f}`,()=>a(!1,b()))],c=f=>async()=>{let b=s();i(b,(await e.stats(b,!0))?.[f],"there is no finite value")},u=p("input",{class:"box",type:"number",step:"any",min:"0",value:"1","aria-label":"threshold"}),m=p("input",{class:"box",type:"number",min:"1",max:"100",value:"10","aria-label":"how many"}),d=async()=>{let f=s(),b=await e.largest(f,Math.max(1,Math.min(100,Math.round(m.valueAsNumber)||10))),y=({index:x,text:v})=>{let w=q(f,x??[]),S=`${n.name(n.only(w))} = ${v}`;return A(`${S} ${n.labelsAt(w)}`.trim(),S,()=>n.jumpTo(w))};r=JSON.stringify(f),t.replaceChildren(...(b?.found??[]).map(y))},g=(...f)=>p("span",{class:"tools"},...f),h=p("div",{class:"row"},o.element,g("NaN or inf",...l("NaN or infinity",()=>null)),g(A("min","go to the minimum",c("argmin")),A("max","go to the maximum",c("argmax"))),g("|x| >",u,...l("beyond the threshold",()=>Math.abs(u.valueAsNumber||0))),g(m,A("largest","list the largest",d)));return p("div",{class:"panel"},h,t)}var[dt,bo,fn,hn]=[10,18,112,2**16],yo=4e6,xo={ArrowUp:[-1,0],ArrowDown:[1,0],ArrowLeft:[0,-1],ArrowRight:[0,1],PageUp:[-dt,0],PageDown:[dt,0]};function gn(n,e){let t=p("table",{role:"grid","aria-label":"values"}),o=p("div",{},t),s=p("div",{class:"grid",tabindex:"0","aria-label":"scroll the values"},o),r=p("span",{class:"muted small",role:"status"}),i=p("code"),[a,l,c,u]=[[0,0],[0,0],[0,0],[0,0]],m="",d=M=>[M(0),M(1)],g=()=>{let[M,E]=[n.layout.axisOf("rows"),n.layout.axisOf("columns")];return M<0?[E,-1]:[M,E]},h=()=>d(M=>n.layout.axes[g()[M]]?.count??1),f=()=>d(M=>Math.min(h()[M],M?Math.max(1,Math.floor(e()/fn)):dt)),b=M=>h()[M]-f()[M],y=M=>Math.min(yo,b(M)*(M?fn:bo)),x=async(M,E,C)=>{let{layout:k}=n,[T,O]=g(),N={};for(let $ of["panels","colour"])N[k.axisOf($)]={start:0,stop:1};for(let $ of[0,1])N[g()[$]]={start:M[$],stop:M[$]+E[$]};let H=k.selection(N),R=(await n.engine.texts(H))?.texts,P=($,F)=>T<O||O<0?$*E[1]+F:F*E[0]+$;return C(n.name(H)),R&&Array.from({length:E[0]},($,F)=>Array.from({length:E[1]},(se,V)=>R[P(F,V)]??""))},v=(M,E)=>{let C=g()[M],k=C<0?void 0:n.layout.indexAt(C,E);return k===void 0?"":`${k*(n.factors[C]??1)} ${n.label(C,k)??""}`},w=()=>{for(let M of t.querySelectorAll("td")){let E=d(k=>Number(M.dataset[k?"column":"row"])),C=k=>(E[k]-l[k])*(E[k]-c[k])<=0;M.ariaSelected=String(C(0)&&C(1))}},S=z(async()=>{if(!n.choices.open.has("values"))return;m!==n.layout.form&&([m,a,l,c]=[n.layout.form,[0,0],[0,0],[0,0]],s.scrollTo(0,0));let M=a,E=await x(M,f(),N=>{i.textContent=N});if(!E||m!==n.layout.form)return;let C=p("tr",{},p("th"),...(E[0]??[]).map((N,H)=>p("th",{},v(1,M[1]+H)))),k=(N,H)=>{let R=P=>({"data-row":`${M[0]+H}`,"data-column":`${M[1]+P}`});return p("tr",{},p("th",{},v(0,M[0]+H)),...N.map((P,$)=>p("td",R($),P)))};t.replaceChildren(C,...E.map(k));let[T,O]=[t.offsetHeight,t.offsetWidth];Object.assign(s.style,{height:`${T}px`,width:`${O}px`}),Object.assign(o.style,{height:`${T+y(0)+16}px`,width:`${O+y(1)+16}px`}),w()}),L=async()=>{let M=d(T=>Math.abs(c[T]-l[T])+1),E="",C=M[0]*M[1]>hn,k=C?void 0:await x(d(T=>Math.min(l[T],c[T])),M,T=>{E=T});C&&(r.textContent=`at most ${hn} values can be copied`),k&&(await navigator.clipboard.writeText(k.map(T=>T.join("	")).join(`
`)),r.textContent=`copied ${E}`)};s.addEventListener("scroll",()=>{let M=[s.scrollTop,s.scrollLeft],E=k=>Math.abs(M[k]-u[k])>=1,C=k=>Math.round(Math.min(1,M[k]/(y(k)||1))*b(k));[a,u]=[d(k=>E(k)?C(k):a[k]),M],S()});for(let M of["pointerdown","pointerover"])t.addEventListener(M,E=>{let{row:C,column:k}=E.target.dataset;C===void 0||!E.buttons||(c=[Number(C),Number(k)],M==="pointerdown"&&!E.shiftKey&&(l=c),w())});return s.addEventListener("keydown",M=>{let E=xo[M.key],C=(M.ctrlKey||M.metaKey)&&M.key==="c";if(!(!E&&!C)){if(M.preventDefault(),!E)return void L();c=d(k=>Math.max(0,Math.min(h()[k]-1,c[k]+E[k]))),M.shiftKey||(l=c),a=d(k=>Math.min(c[k],Math.max(a[k],c[k]-f()[k]+1))),u=d(k=>a[k]/(b(k)||1)*y(k)),s.scrollTo(u[1],u[0]),S()}}),n.on(["layout"],S),queueMicrotask(S),p("div",{class:"panel"},s,p("div",{class:"row"},A("copy","copy the selected values",L),i,r))}var[bn,Ke,wo]=[260,44,5],vo=2**16;function yn(n){let e=p("div",{class:"profile-list"}),t="magnitude",o={magnitude:"max |x|",max:"max",...!n.setup.spread.sparse&&{rms:"rms",mean:"mean"}},s=Z("profile of",o,t,c=>{t=c,l()}),r=Ue(n,"profile",()=>l()),i=p("div",{class:"panel profiles"},p("div",{class:"row"},s,r.element),e),a="",l=z(async()=>{if(!n.choices.open.has("profiles"))return;let c=JSON.stringify([t,r.selection(),n.layout.form]);if(c===a)return;a=c;let u=["columns","rows","panels"].map(d=>n.layout.axisOf(d)),m=await Promise.all(u.filter(d=>d>=0).map(d=>Mo(n,d,t,r.selection)));e.replaceChildren(...m)});return n.on(["layout"],l),l(),i}async function Mo(n,e,t,o){let{layout:s,setup:r,engine:i}=n,[a,l]=[o(),r.dims[e]??""],c=t==="mean"||t==="rms"?t:null,{count:u}=s.use(e),m=Math.ceil(u/vo),d=await i.tile(a,te(a).with(e,m),c);if(!d)return p("div");let g=r.spread.fillBelow??-1/0,h=Array.from(d.high,(T,O)=>{let N=d.low[O]??0;return T<g?NaN:t!=="magnitude"?T:Math.max(Math.abs(T),N<g?0:Math.abs(N))}),f=T=>Math.abs(h[T]??0)||0,b=t==="max"?T=>h[T]??0:f,y=[...h.keys()].filter(T=>!Number.isNaN(h[T])).sort((T,O)=>b(O)-b(T)).slice(0,wo),x=p("canvas",{role:"img","aria-label":`profile along ${l}`}),v=D(x,bn,Ke),[w,S]=[h.reduce((T,O,N)=>Math.max(T,f(N)),0)||1,bn/h.length],L=h.some(T=>T<0)?Ke/2:Ke;h.forEach((T,O)=>{let N=d.flags[O]?re(d.flags[O]??0,0,r):void 0;if(!v)return;v.fillStyle=N===null?r.marks.unstored:N??r.marks.ink;let[H,R]=N===void 0?[L,-T/w*L]:[0,Ke];v.fillRect(Math.floor(O*S),H,Math.max(1,Math.floor(S)-+(S>3)),R)});let M=y.map(async T=>{let O=o({[e]:{start:T*m,stop:Math.min(u,(T+1)*m)}}),N=async()=>q(O,(await i.largest(O,1))?.found[0]?.index??O.start.map(()=>0)),H=m>1?(await N())[e]??0:s.indexAt(e,T),R=n.label(e,H),P=`${H*(n.factors[e]??1)}${R===void 0?"":` \u201C${R}\u201D`}`,$=A("",`${l} ${P}`,async()=>n.jumpTo(await N()));return $.append(p("b",{},P)," ",p("span",{class:"muted"},j(r.spread,h[T]??0))),$}),E=d.flags.some(T=>T&Oe)?" (partly read)":"",C=`along ${l}${m>1?`, in blocks of ${m}`:""}${E}`,k=p("div",{class:"row ranking","aria-label":`top of ${l}`},...await Promise.all(M));return p("div",{class:"panel"},p("div",{class:"muted small"},C),x,k)}function xn(n,e){let[t,o]=[p("div"),p("div",{class:"panel below"})],r=Object.entries({find:()=>dn(n),colour:()=>mn(n),profiles:()=>yn(n),distribution:()=>pn(n,e),values:()=>gn(n,e)}).map(([a,l])=>{let c,u=()=>{let d=n.choices.open.has(a);if(m.ariaPressed=String(d),!d)return c?.remove();c&&n.tell("layout"),c??=l(),(a==="profiles"?t:o).append(c)},m=A(a,a,()=>{n.choices.open.delete(a)||n.choices.open.add(a),u()});return u(),m});if(n.setup.imaging){let a=A("image","image",()=>n.setImage(!n.isImage)),l=()=>a.setAttribute("aria-pressed",String(n.isImage));n.on(["layout"],l),l(),r.push(a)}return{toolbar:p("div",{class:"row"},p("span",{class:"row tight"},...r),Mt(n)),beside:t,below:o}}function wn(n){let e=p("div",{class:"row selection"}),t=z(async()=>{let{layout:o,choices:s,setup:r}=n,i=o.selection(),a=!o.reduction&&String(i.count)===String(r.shape);e.hidden=a||!s.exploring;let l=e.hidden?void 0:await n.engine.stats(i,!1);if(!l)return;let c=l.pairs.map(([m,d])=>p("span",{},p("span",{class:"muted"},`${m} `),d)),u=n.factors.some(m=>m>1);e.replaceChildren(p("i",{class:"muted"},u?"selection, of the pooled values":"selection"),...c)});return n.on(["layout"],t),t(),e}function vn(n,e,{pool:t,columns:o,gap:s}){let{shape:r}=e.setup,i=n.querySelector(".nbt-picture"),a=i.querySelector("img"),l=t.map((b,y)=>Math.ceil((r[y]??1)/b)),c=l.reduce((b,y)=>b*y,1),u=Math.ceil(c/o),[m,d]=["width","height"].map(b=>Number(a.getAttribute(b))),[g,h]=[(m+s)/o,(d+s)/u],f=p("div",{class:"nbt-open-panel",style:"position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none"});return i.append(f),Object.assign(i.style,{position:"relative",cursor:"pointer",width:"fit-content"}),a.addEventListener("click",b=>{let y=Math.floor(b.offsetX*m/a.clientWidth/g),x=Math.floor(b.offsetY*d/a.clientHeight/h)*o+y;if(x>=c)return;let v={};for(let w=l.length-1;w>=0;w--){let[S=1,L=1,M=1]=[l[w],t[w],r[w]],E=x%S*L;v[w]={start:E,stop:Math.min(M,E+L)},x=Math.floor(x/S)}So(e,v)}),b=>{let y=b.reduce((v,w,S)=>v*(l[S]??1)+Math.floor(w/(t[S]??1)),0),x=(v,w)=>`${100*v/w}%`;Object.assign(f.style,{left:x(y%o*g,m),top:x(Math.floor(y/o)*h,d),width:x(g-s,m),height:x(h-s,d)})}}async function So(n,e){let t=n.layout.selection(e),o=r=>{for(let[i,a]of n.layout.axes.entries())a.index=r[i]??0;n.tell("layout")};if(o(t.start),t.count.slice(0,-2).every(r=>r===1))return;let s=(await n.engine.probe(t))?.index;s&&String(n.layout.selection().start)===String(t.start)&&o(q(t,s))}var[ko,To,Eo]=[576,320,80];function Mn(n){let{session:e,setup:t,choices:o}=n,{card:s,signal:r}=e,i=s.querySelector(":scope > .nbt-figure"),[a,l]=i.children;[a.slot,l.slot]=["drawing","caption"];let[c,u]=[p("slot",{name:"drawing"}),p("slot",{name:"caption"})],m=t.shape.length>2,d=()=>m&&!!t.panels&&n.layout.isUsual&&!n.isImage,g=()=>Math.max(120,Math.min(ko,(i.clientWidth||1/0)-Eo)),h=()=>d()?Math.min(To,g()):g(),f=m&&t.panels?vn(a,n,t.panels):void 0,[b,y,x,v]=[p("div",{class:"panel tools-above"}),Ce(n),p("div"),p("div",{class:"row small"})],w=p("div",{class:"slice"},x),S=p("div",{class:"beside"},c,w),L=I(i,b,S,u,v,wn(n)).shadowRoot,[M,E]=[p("code"),p("span")],C=p("span",{class:"warning"},t.local?.note??""),k,T=0,O=()=>{let he=!!(!m&&t.home&&n.layout.isUsual&&!n.isImage&&o.colouring.pooling==="largest"&&k.geometry.atHome&&o.colouring.norm==="linear"),Ge=!k.hasDrawn&&T===1&&!d();c.hidden=!(d()||Ge),x.hidden=Ge,u.hidden=!(d()||he||Ge),k.caption.hidden=M.hidden=he,M.textContent=n.name(k.visible),E.hidden=!t.current,E.className=k.drifted?"warning":"muted",E.textContent=k.drifted?"current values, changed since this card":he?"zoom shows current values":"current values"},N=()=>{T++,k=new pe(n,h()),k.onChange=O,x.replaceChildren(k.element),v.replaceChildren(k.caption,M,E,C),O()},H=()=>n.name(n.layout.selection()),R=()=>{k?.form===`${n.layout.form} ${n.isImage}`?k.refresh():N(),f?.(n.layout.axes.slice(0,-2).map(he=>he.index));let W=o.exploring||!d()?b:w;y.parentNode!==W&&W.prepend(y),d()?S.after(u,v):v.parentNode!==w&&w.append(u,v),e.link.state?.set("selection",H())},P,$=A("explore","explore",()=>{o.exploring=!o.exploring,F(),n.tell("layout")}),F=()=>{if($.ariaPressed=String(o.exploring),!o.exploring)return[P?.toolbar,P?.beside,P?.below].forEach(W=>{W?.remove()});P??=xn(n,g),b.append(P.toolbar),S.append(P.beside),L?.append(P.below)},se=p("span",{class:"zoom"},A("\u2212","zoom out",()=>k.zoomBy(1/3)),A("+","zoom in",()=>k.zoomBy(3)),A("fit","show the whole slice",()=>k.reset()),$);s.firstElementChild?.append(I(p("span"),se));let V=()=>{let W=e.link.state?.get("selection");typeof W=="string"&&W&&W!==H()&&(C.textContent=Ve(n,W),e.link.state?.set("selection",H()))};V(),e.link.state?.onChange("selection",V,r),n.on(["layout"],R),n.on(["colour"],()=>k.recolour()),n.on(["jump"],()=>k.jump()),s.addEventListener("pointerleave",()=>k.pointAt(),{signal:r}),F(),R();let Me=new ResizeObserver(()=>{i.clientWidth&&Math.abs(g()-Q)>8&&(Q=g(),N())}),Q=g();Me.observe(i),r.addEventListener("abort",()=>Me.disconnect())}async function Sn(n,e){let{card:t}=n,o=e.picture&&await me.open(n,e.picture);if(n.signal.aborted)return;o&&Mn(o);let s=t.firstElementChild,r=cn(n),i=e.sequences?un(n,e.sequences):void 0,a=t.querySelector(".nbt-tree");a&&i&&ae(n,a,i);let l=({children:[c,...u],index:m})=>{c===void 0?o?.jumpTo(m.map((d,g)=>Math.floor(d/(o.factors[g]??1)))):/^\d+$/.test(c)?i?.(Number(c)).goTo({children:u,index:m}):r.get(c)?.().goTo({children:u,index:m})};return s.querySelectorAll(".nbt-finding").forEach((c,u)=>{let m=e.findings[u];m&&B(c,"jump to it",()=>l(m))}),e.unfinished&&s.append(I(p("span"),Ae(n))),l}var kn=Symbol.for("nbtensor.mounted");function ve(n,e){n[kn]?.stop();for(let f of n.querySelectorAll(".nbt-status"))f.remove();let t=n.innerHTML,o,s=!1,r=new AbortController,i,a=new Map,l=p("div",{class:"nbt-status",role:"status",style:"font-size:11px;line-height:16px;color:#b47300"}),c=f=>{l.textContent=f,l.parentNode!==n&&n.append(l)},u=f=>{s||(s=!0,r.abort(),o?.abort(),o&&(n.innerHTML=t),n.classList.remove("nbt-live"),f?c(f):l.remove())},m=async(f,b)=>{let y=x=>!s&&(o||n.matches(":hover"))&&c(x);try{let x=await e.request(f,b,y);return s?void 0:(l.textContent="",x)}catch(x){if(!(x instanceof Y))throw x;x.final?u(x.message):s||c(x.message);return}},d=(f,b)=>{let y=ve(f,{request:(x,v={},w)=>e.request("child",{key:b,method:x,params:v},w)});return o?.signal.addEventListener("abort",()=>y.stop()),y},g=async(f="open",b)=>{let y=await m(f,b);if(!y)return;y.card&&(t=Ao(y.card)),(o||y.card)&&(n.innerHTML=t),o?.abort(),o=new AbortController;let x={card:n,signal:o.signal,choices:a,link:e,ask:m,reopen:g,child:d};y.kind==="memory"?an(x,y):y.kind==="table"?ln(x,y):y.kind==="comparison"?await Yt(x,y):y.kind==="tensor"&&(i=await Sn(x,y)),s||n.classList.add("nbt-live")},h=g();return e.state?.onChange("_opening",z(g),r.signal),n[kn]={stop:u},{stop:u,goTo:f=>{h.then(()=>i?.(f))}}}function Ao(n){let e=p("template");return e.innerHTML=n,e.content.firstElementChild?.innerHTML??""}function Vi(n,e){for(let t of document.getElementsByClassName(n))ve(t,ht(e))}var Yi=()=>{let n;return{initialize({model:e}){let t=new AbortController;return n=new Se(e,t.signal),e.get("_token")&&gt(n,e.get("_token"),ve,t.signal),()=>t.abort()},render({model:e,el:t}){return bt(n,t,e,ve)}}};export{Yi as default,Vi as embed};
