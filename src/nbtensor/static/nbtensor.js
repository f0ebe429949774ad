var Y=class extends Error{kind;constructor(e,t){super(t),this.kind=e}get final(){return["gone","expired","dead"].includes(this.kind)}};var ft=600,Ln=15e3,An=3e3,Cn=4,ce="no longer live: the kernel has stopped or restarted",Se=class{dead;#e;#s;#n=Math.random().toString(36).slice(2);#t=new Map;#o=0;constructor(e,t){this.#e=e;let s=e.widget_manager?.kernel??void 0;this.#s=s;let o=new AbortController;this.dead=o.signal;let r=()=>{o.abort();for(let a of this.#t.values())a({error:{kind:"dead",message:ce}})},i=()=>{(s?.isDisposed||/restarting|dead/.test(s?.status??""))&&r()};e.on("msg:custom",a=>this.#t.get(a.id??a.welcome??"")?.(a)),e.on("comm_live_update",r);for(let a of[s?.statusChanged,s?.disposed])a?.connect(i),t.addEventListener("abort",()=>a?.disconnect(i))}get#r(){return this.#s?.status==="busy"}greet(){return new Promise(e=>{let t=0,s=()=>{t>0&&this.#r||(++t===Cn&&clearInterval(o),this.#e.send({hello:this.#n}))},o=setInterval(s,An);this.#t.set(this.#n,()=>{clearInterval(o),this.#t.delete(this.#n),e()}),s()})}link(e,t=Promise.resolve()){return{request:(s,o,r)=>this.#i({view:e,method:s,params:o},t,r)}}#i(e,t,s){if(this.dead.aborted)return Promise.reject(new Y("dead",ce));let o=`${this.#n}-${++this.#o}`;return new Promise((r,i)=>{let a=0,l=setInterval(()=>{s?.(this.#r?"waiting: the kernel is busy":"waiting for the kernel"),a=this.#r?0:a+ft,!(a<Ln)&&c({error:{kind:"silent",message:"the kernel is not answering"}})},ft),c=({result:u,error:m})=>{clearInterval(l),this.#t.delete(o),m?i(new Y(m.kind,m.message)):r(u)};this.#t.set(o,c),t.then(()=>this.#t.has(o)&&this.#e.send({id:o,...e}))})}};function gt(n){let e=(s,o)=>`${s} ${JSON.stringify(o)}`,t=new Map(n.map(([s,o,r])=>[e(s,o),r]));return{async request(s,o){let r=t.get(e(s,o));if(r===void 0)throw new Y("absent","that was not saved in this file");return r}}}function bt(n,e,t,s){let o=n.greet(),r=new WeakSet,i=new WeakMap,a=new Set,l=new IntersectionObserver(h=>{for(let{target:f,isIntersecting:b}of h){let y=/\bnbt-view-(\d+)/.exec(f.className)?.[1];if(!(!b||!y||i.has(f))){l.unobserve(f),i.set(f,t(f,n.link(y,o)));for(let x of a)x.deref()||a.delete(x);a.add(new WeakRef(f))}}},{rootMargin:"200px"}),c=document.getElementsByClassName(e),u=()=>{for(let h of c)r.has(h)||l.observe(h),r.add(h)},m=0,d=new MutationObserver(()=>{m||=window.setTimeout(()=>{m=0,u()},30)});d.observe(document.body,{childList:!0,subtree:!0}),u();let g=h=>{clearTimeout(m),d.disconnect(),l.disconnect();for(let f of a){let b=f.deref();b&&i.get(b)?.stop(h)}a.clear()};n.dead.addEventListener("abort",()=>g(ce)),s.addEventListener("abort",()=>g())}function Pn(n,e){return{async request(t,s,o){if(t!=="open")return e.request(t,s,o);let r={kind:"tensor",picture:null,findings:[]};return{...n.get("_opening")??r,card:n.get("_card")}},state:{get:t=>n.get(t),set(t,s){JSON.stringify(s)!==JSON.stringify(n.get(t))&&(n.set(t,s),n.save_changes())},onChange(t,s,o){for(let r of t==="_opening"?[t,"_card"]:[t]){let i=()=>s();n.on(`change:${r}`,i),o.addEventListener("abort",()=>n.off(`change:${r}`,i))}}}}}function yt(n,e,t,s){e.innerHTML=t.get("_card");let o=e.firstElementChild;o.style.color="var(--jp-content-font-color1, inherit)";let r=t.get("selection")!==void 0,i=s(o,r?Pn(t,n.link("")):n.link("")),a=new AbortController;return n.dead.addEventListener("abort",()=>i.stop(ce),{signal:a.signal}),()=>{a.abort(),i.stop()}}var xt=`.row {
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
`;var J="#7f7f7f";function p(n,e={},...t){let s=document.createElement(n);for(let[o,r]of Object.entries(e))s.setAttribute(o,r);return s.append(...t),s}function L(n,e,t){let s=p("button",{type:"button","aria-label":e,title:e},n);return s.addEventListener("click",t),s}function Z(n,e,t,s){let o=Object.entries(e).map(([i,a])=>p("option",{value:i},a)),r=p("select",{"aria-label":n},...o);return r.value=t,r.addEventListener("change",()=>s(r.value)),r}function Ee(n){let e=n.shiftKey&&n.key==="Enter";return n.ctrlKey||n.metaKey||n.altKey||e}function F(n,e,t){Object.assign(n,{role:"button",tabIndex:0,title:e}),n.style.cursor="pointer",n.addEventListener("click",t),n.addEventListener("keydown",s=>{Ee(s)||s.key!=="Enter"&&s.key!==" "||(s.preventDefault(),s.stopPropagation(),t())})}function D(n,e,t){let[s,o]=[e,t].map(i=>Math.round(i*devicePixelRatio));(n.width!==s||n.height!==o)&&Object.assign(n,{width:s,height:o}),Object.assign(n.style,{width:`${e}px`,height:`${t}px`});let r=n.getContext("2d");return r?.reset(),r?.scale(devicePixelRatio,devicePixelRatio),r}var ke;function H(n,...e){ke||(ke=new CSSStyleSheet,ke.replaceSync(xt));let t=n.attachShadow({mode:"open"});return t.adoptedStyleSheets=[ke],t.append(...e),t.addEventListener("keydown",s=>{let o=s;!Ee(o)&&o.key!=="Escape"&&o.stopPropagation()}),n}function z(n){let e=!1,t=!1,s=async()=>{e=!0;try{do t=!1,await n();while(t)}finally{e=!1}};return()=>{e?t=!0:s()}}function Te(n,e,t){let s=p("input",{type:"number",min:"0",max:String(e-1),"aria-label":n,style:`width:${String(e-1).length+.4}ch`}),o=-1,r=c=>t((o+c+e)%e),i=()=>Math.max(0,Math.min(e-1,Math.round(s.valueAsNumber)));return s.addEventListener("input",()=>{s.value&&(s.validity.valid||(s.value=String(i())),t(i()))}),s.addEventListener("blur",()=>{s.value=String(o)}),{element:p("span",{class:"stepper"},p("span",{class:"muted"},n),L("\u25C2",`previous on ${n}`,()=>r(-1)),s,L("\u25B8",`next on ${n}`,()=>r(1))),show:c=>{c!==o&&(s.value=String(c)),o=c}}}function Le(n){let e=p("progress",{max:"1",value:"0",hidden:"","aria-label":"values read"}),t,s=r=>{t=r?Symbol():void 0,e.hidden=!r,o.textContent=o.ariaLabel=o.title=r?"stop":"read all"},o=L("read all","read all",async()=>{s(!t);let r=t;for(let i=!0;r&&t===r;i=!1){let a=await n.ask("finish",{restart:i});if(!a)return s(!1);if(e.value=a.progress,a.done)return n.reopen("open",{})}});return p("span",{class:"row"},o,e)}function $n(n,e,t){let s=n.split(":").map(h=>h.trim()),o=h=>s.length>1&&["","None"].includes(h);if(s.length>3||!s.every(h=>o(h)||/^[+-]?\d+$/.test(h)))throw new Error(`"${n}" is no index or slice`);let[r,i,a]=s.map(h=>o(h)?void 0:Number(h));if(s.length===1&&r!==void 0){if(r<-e||r>=e)throw new Error(`${r} is outside axis ${t}, of length ${e}`);return r<0?r+e:r}let l=a??1;if(!l)throw new Error("a step can't be 0");let[c,u]=l>0?[0,e]:[-1,e-1],m=h=>Math.max(c,Math.min(u,h<0?h+e:h)),d=r===void 0?l>0?c:u:m(r),g=Math.ceil(((i===void 0?l>0?u:c:m(i))-d)/l);if(g<1)throw new Error(`"${n}" selects nothing of axis ${t}`);return{start:d,count:g,step:g>1?l:1}}function vt(n,{shape:e,axes:t,rank:s}){let r=(/^[\w.\s]*\[(.*)\]\s*$/.exec(n)?.[1]??n).split(",").map(c=>c.trim());r.at(-1)===""&&r.pop();let i=r.indexOf("..."),a=s-r.length+ +(i>=0);if(a<0)throw new Error(`that is too many indices for ${s} axes`);r.splice(i<0?r.length:i,+(i>=0),...new Array(a).fill(":"));let l=r.map((c,u)=>$n(c,e[t.indexOf(u)]??1,u));return t.map(c=>l[c]??0)}function wt({start:n,count:e,step:t},s){let o=n+(e-1)*t+Math.sign(t),[r,i]=t>0?[0,s]:[s-1,-1];if(t===1)return e===s?":":`${n}:${o}`;let a=(i-o)*Math.sign(t)<Math.abs(t);return`${n===r?"":n}:${a?"":o}:${t}`}function Ae(n,{shape:e,axes:t,rank:s},o=[]){let r=new Array(s).fill("0");return t.forEach((i,a)=>{let[l=0,c=1,u=1]=[n.start,n.count,n.step].map(f=>f[a]),[m=1,d=1]=[e[a],o[a]],g=Math.min(l,l+(c-1)*u)*d,h=Math.min(m-g,((c-1)*Math.abs(u)+1)*d);d>1?r[i]=wt({start:g,count:h,step:1},m):c===1&&!n.reduced[a]?r[i]=String(l):r[i]=wt({start:l,count:c,step:u},m)}),`[${r.join(", ")}]`}function Mt(n,e){let{start:t,count:s,step:o,reduced:r,reduction:i}=n,a=s.flatMap((y,x)=>y>1||r[x]?[x]:[]),l=y=>a.flatMap((x,w)=>y(x)?[w]:[]),c=y=>y.length>1?`(${y.join(", ")})`:String(y[0]),u=l(y=>r[y]);if(e.library==="numpy"){let y=e.name+Ae(n,e),x=`axis=${c(u)}`,w={mean:`${y}.mean(${x})`,max:`abs(${y}).max(${x})`,rms:`(${y}.astype(float) ** 2).mean(${x}) ** 0.5`};return u.length?w[i]:y}let m={...n,start:t.map((y,x)=>Math.min(y,y+((s[x]??1)-1)*(o[x]??1))),step:o.map(Math.abs)},d=l(y=>(o[y]??1)<0),g=e.name+Ae(m,e)+(d.length?`.flip(${d.join(", ")})`:""),[h,f]=[e.spread.whole?`${g}.double()`:g,`dim=${c(u)}`],b={mean:`${h}.mean(${f})`,max:`${h}.abs().amax(${f})`,rms:`${h}.square().mean(${f}).sqrt()`};return u.length?b[i]:g}var On={rows:"rows",columns:"columns",panels:"panels",slider:"slider"},Hn={mean:"mean",max:"max |x|",rms:"rms"};function Ce(n){let e=p("div",{class:"row axes"}),t="",s=[],o=()=>{let r=`${n.layout.form} ${n.choices.exploring}`;if(r!==t){let i=e.getRootNode().activeElement?.ariaLabel,a=n.layout.axes.map((l,c)=>In(n,c));e.replaceChildren(...a.flatMap(([l])=>l.firstChild?[l]:[])),[t,s]=[r,a.map(([,l])=>l)],[...e.querySelectorAll("select")].find(l=>l.ariaLabel===i)?.focus()}for(let i of s)i()};return n.on(["layout"],o),o(),e}function In(n,e){let{setup:t,choices:s}=n,[o="",r=1,i]=[t.dims[e],t.shape[e],()=>n.layout.use(e)],a=p("span",{class:"tools"}),l=u=>{i().index=u,n.tell("layout")},c=()=>{};if(i().role==="slider"){let u=Te(o,r,l),m=p("input",{type:"range",max:String(r-1),"aria-label":`slide ${o}`}),d=p("span");m.addEventListener("input",()=>l(m.valueAsNumber)),a.append(u.element,...s.exploring?[m]:[],d),c=()=>{let[{index:g},h]=[i(),n.factors[e]??1];u.show(g),m.value=String(g),d.textContent=h>1?`\xD7${h}`:n.label(e,g)??""}}else s.exploring&&a.append(p("span",{class:"muted"},o));if(s.exploring){let u={...On,...!t.spread.sparse&&Hn,...[3,4].includes(r)&&{colour:"colour"}},m=Z(`role of ${o}`,u,i().role,d=>{n.layout.setRole(e,d)&&n.tell("layout"),m.value=i().role});a.append(m)}return[a,c]}function Ve(n,e){try{let t=vt(e,n.original).map((o,r)=>{let i=n.factors[r]??1;if(typeof o=="number")return Math.floor(o/i);if(i===1)return o;if(o.step!==1)throw new Error("what was saved pooled can't be stepped");let a=Math.floor(o.start/i);return{start:a,count:Math.ceil((o.start+o.count)/i)-a,step:1}});if(t.some(o=>typeof o!="number"&&o.step!==1)&&n.setup.spread.sparse)throw new Error("a sparse tensor can't be stepped");return t.every(o=>typeof o=="number")?n.jumpTo(t):n.layout.select(t),n.tell("layout"),""}catch(t){return t.message}}function St(n){let e=p("input",{class:"slices","aria-label":"slice",spellcheck:"false"}),t=p("span",{class:"small",role:"alert"}),s=(i,a)=>Object.assign(t,{textContent:i,className:`small ${a}`}),o=()=>{e.value=n.name(n.layout.selection()),e.size=Math.max(14,e.value.length),s("","")};e.addEventListener("change",()=>s(Ve(n,e.value),"warning"));let r=L("copy","copy as Python",async()=>{let a=n.factors.some(l=>l>1)?n.setup.name+e.value:Mt(n.layout.selection(),n.setup);s(a,"muted"),await navigator.clipboard?.writeText(a).catch(()=>s(`${a} (not copied)`,"muted"))});return n.on(["layout"],o),o(),p("span",{class:"row"},p("span",{class:"tools"},p("code",{},n.setup.name),e,r),t)}function Ye(n){let e=atob(n),t=new Uint8Array(e.length);for(let s=0;s<t.length;s++)t[s]=e.charCodeAt(s);return t}async function U(n){let e=new Response(Ye(n)).body?.pipeThrough(new DecompressionStream("deflate"));return new Response(e).arrayBuffer()}async function ge({single:n,deflated:e,bytes:t}){let s=e?await U(t):Ye(t).buffer;return n?new Float32Array(s):new Float64Array(s)}var ee=n=>n.reduce((e,t)=>e*t,1),ue=n=>n.map((e,t)=>ee(n.slice(t+1)));var[Pe,Ne,$e,Oe]=[1,2,4,8],te=({count:n,reduced:e})=>n.map((t,s)=>e[s]?1:t);function kt({ask:n}){return{async tile(e){let t=await n("tile",e);if(!t)return;let[s,o,r]=await Promise.all([ge(t.high),t.low&&ge(t.low),U(t.flags)]);return{...t,high:s,low:o??s,flags:new Uint8Array(r)}},texts:e=>n("texts",e),probe:e=>n("probe",e),stats:e=>n("stats",e),find:e=>n("find",e),largest:e=>n("largest",e),distribution:e=>n("distribution",e)}}var ne=n=>["mean","max","rms"].includes(n),Et=n=>n!=="slider"&&!ne(n),me=class n{shape;axes;constructor(e,t){this.shape=e;let s={columns:e.length-1,rows:e.length-2,panels:null,colour:null},o=["rows","columns","panels","colour"];this.axes=e.map((r,i)=>({role:o.find(a=>(t??s)[a]===i)??"slider",index:0,start:0,count:r,step:1}))}use(e){return this.axes[e]}axisOf(e){return this.axes.findIndex(t=>t.role===e)}get form(){return JSON.stringify(this.axes.map(({role:e,start:t,count:s,step:o})=>[e,t,s,o]))}get isUsual(){return this.form===new n(this.shape).form}get reduction(){return this.axes.map(e=>e.role).find(ne)}setRole(e,t){let s=this.use(e),o=Et(t)?this.axisOf(t):-1;if(s.role==="columns"&&o<0){let i=["rows","panels","slider"].map(a=>this.axisOf(a)).find(a=>a>=0);if(i===void 0)return!1;this.use(i).role="columns"}o>=0&&(this.use(o).role=s.role),s.role=t;for(let r of this.axes)ne(t)&&ne(r.role)&&(r.role=t);return this.#e(),!0}select(e){let s=e.flatMap((r,i)=>typeof r=="number"?[]:[i]).filter(r=>!ne(this.use(r).role));if(!s.length)throw new Error("leave at least one axis to show, with :");let o=this.axes.flatMap((r,i)=>Et(r.role)?[i]:[]);if(e.forEach((r,i)=>{let a={start:0,count:this.shape[i],step:1},l=typeof r=="number"?{...a,role:"slider",index:r}:r;Object.assign(this.use(i),l)}),String(s)!==String(o)){let r=["columns","rows","panels"];for(let[i,a]of s.reverse().entries())this.use(a).role=r[i]??"slider"}this.#e()}#e(){for(let[e,t]of this.axes.entries())t.role==="colour"&&(t.count<3||this.axisOf("rows")<0)&&(t.role="slider"),t.role==="slider"&&(this.position(e,t.index)===void 0&&(t.index=t.start),Object.assign(t,{start:0,count:this.shape[e],step:1}))}indexAt(e,t){let{start:s,step:o}=this.use(e);return s+t*o}position(e,t){let{start:s,count:o,step:r}=this.use(e),i=(t-s)/r+0;return Number.isInteger(i)&&i>=0&&i<o?i:void 0}selection(e={},t=!1){let s=this.axes.map((o,r)=>{let i=e[r];return i?{...o,start:this.indexAt(r,i.start),count:i.stop-i.start}:o.role==="slider"&&!t?{start:o.index,count:1,step:1}:o});return{start:s.map(o=>o.start),count:s.map(o=>o.count),step:s.map(o=>o.step),reduced:this.axes.map(o=>Number(ne(o.role))),reduction:this.reduction??"mean"}}};function q({start:n,step:e,reduced:t},s){return s.map((o,r)=>t[r]?null:(n[r]??0)+o*(e[r]??1))}var Xe=n=>Number.isNaN(n)?"nan":n>0?"inf":"-inf";function Tt(n,e){let t=Math.abs(n).toExponential(99).replace(".","").split("e")[0]??"",s=/^50*$/.test(t.slice(e))&&Number(t[e-1])%2===0;return Number((s?n*(1-2**-52):n).toPrecision(e))}function Je(n,e,t=e){let s=Tt(n,e),[o="",r=""]=s.toExponential(e-1).split("e"),i=Number(r);if(i>=-4&&i<t)return String(Number(s.toPrecision(e)));let a=String(Math.abs(i)).padStart(2,"0");return`${o.includes(".")?o.replace(/\.?0+$/,""):o}e${i<0?"-":"+"}${a}`}function be(n,e){if(!Number.isFinite(n))return Xe(n);let t=Je(n,e);return t.includes("e+")&&Math.abs(n)<1e6?String(Tt(n,Math.floor(Math.log10(Math.abs(n)))+1)):t}function Lt(n,e){if(!Number.isFinite(n))return Xe(n);if(n===0)return Object.is(n,-0)?"-0.0":"0.0";let t=e?Math.fround:Number,s=1;for(;s<17&&t(Number(n.toPrecision(s)))!==n;)s++;if(e&&Math.abs(Number(n.toPrecision(s)))>=1e7)return Je(n,s);let o=Je(n,s,16);return/[.e]/.test(o)?o:`${o}.0`}function _({origin:n,exponent:e,whole:t},s,o=3){if(!Number.isFinite(s))return Xe(s);if(t&&(n!=="0"||Number.isInteger(s)))return String(BigInt(n)+BigInt(Math.round(s)));if(!e||!s)return be(s,o);let r=Math.log10(Math.abs(s))+e*Math.log10(2),i=Math.sign(s)*10**(r-Math.floor(r));return`${be(i,o)}e${r<0?"":"+"}${Math.floor(r)}`}function X(n,e,t){let s=Math.floor(Math.log10(Math.max(Math.abs(n),Math.abs(e))/(e-n)));return e>n&&s>1?Math.min(17,s+t):t}function ye(n,e){let t=100*n/e;return t>0&&t<.01?"<0.01%":n<e&&t>=99.5?">99%":`${be(t,2)}%`}var K=n=>n.toLocaleString("en");var zn=4096,Qe=96;function At(n,e,t,s){let o=(r,i,a)=>{let[l,c]=[e[r]??[],t[r]??[]];for(let u=0;u<(n[r]??0);u++){let[m,d]=[i+(l[u]??0),a+(c[u]??0)];r===n.length-1?s(m,d):o(r+1,m,d)}};o(0,0,0)}function He(n,e,t){let s=ue(e);return n.map((o,r)=>Array.from({length:o},(i,a)=>t(r,a)*(s[r]??0)))}var Ie=class n{#e;#s;#n;static async unpack(e,t){let s=t.absent?new Uint8Array(await U(t.absent)):void 0;return new n(e,await ge(t.values),s)}constructor(e,t,s){this.#e=e,this.#s=t,this.#n=s}#t(e){let{start:t,count:s,step:o,reduced:r,reduction:i}=e,a=te(e),l=He(s,this.#e.shape,(h,f)=>(t[h]??0)+f*(o[h]??1)),c=He(s,a,(h,f)=>r[h]?0:f),[u,m]=[new Float64Array(ee(a)),new Uint32Array(ee(a))],d=r.includes(1)?i:void 0;At(s,l,c,(h,f)=>{if(this.#n?.[h]&&!this.#e.spread.sparse)return;let[b,y]=[this.#s[h]??0,u[f]??0];d==="max"?u[f]=Math.max(y,Math.abs(b)):u[f]=d?y+(d==="rms"?b*b:b):b,m[f]=(m[f]??0)+1-(this.#n?.[h]??0)});let g=(h,f)=>h/(m[f]??1);return{shape:a,values:d==="mean"?u.map(g):d==="rms"?u.map(g).map(Math.sqrt):u,absent:Uint8Array.from(m,h=>+!h),reduced:!!d}}#o({values:e,absent:t,reduced:s},o,r){let[i,{spread:a,boolean:l}]=[e[o]??0,this.#e];return t[o]&&!a.sparse?"--":l&&!s?i?"True":"False":a.whole&&!s||a.exponent?_(a,i,r??12):r?be(i,r):Lt(i,this.#s instanceof Float32Array&&!s)}#r(e,t){if(t===void 0)return{index:null,text:null,note:null};let s=ue(e.shape);return{index:e.shape.map((r,i)=>Math.floor(t/(s[i]??1))%r),text:this.#o(e,t),note:null}}#i({values:e,absent:t},s){let o=[];return e.forEach((r,i)=>{!t[i]&&s(r)&&o.push(i)}),o}async tile({pool:e,average:t,...s}){let o=this.#t(s),{shape:r,values:i,absent:a}=o,l=r.map((w,v)=>Math.ceil(w/(e[v]??1))),c=ee(l),[u,m,d,g]=[NaN,NaN,0,0].map(w=>new Float64Array(c).fill(w)),h=new Uint8Array(c),f=He(r,r,(w,v)=>v),b=He(r,l,(w,v)=>Math.floor(v/(e[w]??1)));if(At(r,f,b,(w,v)=>{let S=i[w]??0;if(!a[w]){if(!Number.isFinite(S)){h[v]=(h[v]??0)|(S>0?Ne:S<0?$e:Pe);return}S>=(u[v]??0)||(u[v]=S),S<=(m[v]??0)||(m[v]=S),d[v]=(d[v]??0)+(t==="rms"?S*S:S),g[v]=(g[v]??0)+1}}),ee(e)>1){if(!t)return{low:u,high:m,flags:h};let w=d.map((S,A)=>S/(g[A]??0)),v=t==="rms"?w.map(Math.sqrt):w;return{low:v,high:v,flags:h}}if(c>zn)return{low:u,high:m,flags:h};let y=X(...this.#e.spread.range,3),x=w=>Array.from(i,(v,S)=>this.#o(o,S,w));return{low:u,high:m,flags:h,exact:x(),short:x(y)}}async texts(e){let t=this.#t(e);return Array.from(t.values,(s,o)=>this.#o(t,o))}#a(e,t){let{values:s}=e,o=r=>t.reduce((i,a)=>r*(s[a]??0)>r*(s[i]??0)?a:i);return t.length?[o(-1),o(1)]:[void 0,void 0]}async probe(e){let t=this.#t(e),s=c=>this.#i(t,c),[o,r]=this.#a(t,s(Number.isFinite)),i=(c=0)=>Math.abs(t.values[c]??0),a=s(c=>c===-1/0),l=[s(Number.isNaN)[0],s(c=>c===1/0)[0],a.length===1?a[0]:void 0,i(o)>i(r)?o:r,a[0],t.values.length===1?0:void 0];return this.#r(t,l.find(c=>c!==void 0))}async stats(e){let t=this.#t(e),{values:s}=t,o=m=>this.#i(t,m).length,r=this.#i(t,Number.isFinite),[i,a]=this.#a(t,r),l=[];if(i!==void 0&&a!==void 0){let[m=0,d=0]=[s[i],s[a]],g=X(m,d,4),h=w=>r.reduce((v,S)=>v+w(s[S]??0),0)/r.length,f=m+h(w=>w-m),b=Math.sqrt(h(w=>(w-f)**2)),y={...this.#e.spread,whole:this.#e.spread.origin!=="0"},x=w=>this.#o(t,w,g).replace("True","1").replace("False","0");l.push(["min",x(i)],["max",x(a)],["mean",_(y,f,g)],["std",_({...y,whole:!1},b,4)],["zeros",ye(o(w=>w===0),o(()=>!0))])}for(let[m,d]of Object.entries({NaN:NaN,"+inf":1/0,"-inf":-1/0})){let g=o(h=>Object.is(h,d));g&&l.push([m,K(g)])}let[c,u]=[i,a].map(m=>this.#r(t,m).index);return{pairs:l,argmin:c??null,argmax:u??null}}async find({after:e,backwards:t,threshold:s,...o}){let r=this.#t(o),i=this.#i(r,u=>s===null?!Number.isFinite(u):Math.abs(u)>s),a=ue(r.shape),l=e?.reduce((u,m,d)=>u+m*(a[d]??0),0),c=t?i.findLast(u=>u<(l??1/0)):i.find(u=>u>(l??-1));return this.#r(r,c)}async largest({most:e,...t}){let s=this.#t(t),o=l=>Math.abs(s.values[l]??0),r=this.#i(s,Number.isFinite),i=Float64Array.from(r,o).sort().at(-Math.min(e,r.length))??0;return r.filter(l=>o(l)>=i).sort((l,c)=>o(c)-o(l)).slice(0,e).map(l=>this.#r(s,l))}async distribution(e){let t=this.#t(e),{formats:s,quantiles:o,spread:r}=this.#e,i=this.#i(t,Number.isFinite),a=Float64Array.from(i,h=>t.values[h]??0).sort(),l=a.filter(h=>h>=(r.fillBelow??-1/0));if(!l.length)return null;let[c=0,u=0]=[l[0],l.at(-1)],m=new Array(Qe).fill(0);for(let h of l){let f=Math.min(Qe-1,Math.floor((h-c)/(u-c||1)*Qe));m[f]=(m[f]??0)+1}let d=a.map(h=>Math.abs(Number(r.origin)+h*2**r.exponent)),g=(h,f)=>d.filter(b=>b>h&&b<=f).length;return{low:c,high:u,counts:m,quantiles:o.map(h=>l[Math.floor(h*(l.length-1))]??null),lost:Object.values(s).map(([h,f])=>[g(h,1/0),g(0,f)]),total:a.length,exact:!0}}};var pe=class n{session;setup;original;factors;engine;choices;cursor;#e=[];static async open(e,t){let s=t.local?.pool??[],o=s.some(a=>a>1),r={...t,shape:t.shape.map((a,l)=>Math.ceil(a/(s[l]??1))),labels:t.labels.map((a,l)=>(s[l]??1)>1?null:a),...o&&{home:null,panels:null}},i=r.local&&await Ie.unpack(r,r.local);return new n(e,r,t,i??kt(e))}constructor(e,t,s,o){this.session=e,this.setup=t,this.original=s,this.factors=s.local?.pool??[],this.engine=o;let r=`explorer ${t.shape}`,i=t.imaging?.on?t.imaging:void 0;this.choices=e.choices.get(r)??{layout:new me(t.shape,i),colouring:Ct(t,!!i),exploring:!1,open:new Set},e.choices.set(r,this.choices)}get layout(){return this.choices.layout}get isImage(){return this.choices.colouring.image}setImage(e){this.choices.layout=new me(this.setup.shape,e&&this.setup.imaging||void 0),this.choices.colouring=Ct(this.setup,e),this.tell("layout")}on(e,t){this.#e.push([e,t])}tell(e){for(let[t,s]of this.#e)t.includes(e)&&s()}jumpTo(e){this.layout.axes.some((s,o)=>e[o]===null!==ne(s.role))&&(this.choices.layout=new me(this.setup.shape));let{layout:t}=this;t.axes.forEach((s,o)=>{let r=e[o]??null;r!==null&&(s.role==="slider"?s.index=r:t.position(o,r)===void 0&&Object.assign(s,{start:0,count:t.shape[o],step:1}),s.role==="panels"&&(t.position(o,r)??0)>=64&&Object.assign(s,{start:r,count:(t.shape[o]??0)-r,step:1}))}),this.cursor=e,this.tell("layout"),this.tell("jump")}name(e){return Ae(e,this.original,this.factors)}only(e){let t=this.layout.selection(),s=(i,a)=>e.map((l,c)=>l===null?a[c]??0:i(l)),[o,r]=[s(i=>i,t.start),s(()=>1,t.count)];return{...t,start:o,count:r,step:s(()=>1,t.step)}}label(e,t){return this.setup.labels[e]?.[t]}labelsAt(e){return e.map((s,o)=>{let r=s===null?void 0:this.label(o,s);return r===void 0?"":`${this.setup.dims[o]} ${r}`}).filter(Boolean).join(", ")}};function Ct(n,e){return{map:e&&n.colormap==="auto"?"viridis":n.colormap,norm:"linear",range:e?"full":"robust",pooling:e?"mean":"largest",separate:e,image:e}}var Re=48;function ze(n,e){let t,s=!1,o=0,r=a=>{let{left:l,top:c}=n.getBoundingClientRect();return[a.clientX-l,a.clientY-c]};n.addEventListener("pointerdown",a=>{a.button===0&&(n.setPointerCapture(a.pointerId),t=r(a),o=a.clientX,s=!0)}),n.addEventListener("click",a=>{Math.abs(a.clientX-o)<4&&e.pick?.(...r(a))}),n.addEventListener("pointermove",a=>{let[l,c]=r(a);t&&(e.panBy(t[0]-l,t[1]-c),t=[l,c]),e.pointAt(t?void 0:[l,c])}),n.addEventListener("lostpointercapture",()=>{t=void 0}),n.addEventListener("pointerleave",()=>{s=!1,e.pointAt()}),n.addEventListener("dblclick",a=>{a.stopPropagation(),e.zoomBy(a.shiftKey?1/4:4,...r(a))}),n.addEventListener("wheel",a=>{if(!(s||a.ctrlKey||a.metaKey))return;a.preventDefault();let l=a.deltaY*(a.deltaMode?30:1);e.zoomBy(2**(-Math.max(-40,Math.min(40,l))/60),...r(a))},{passive:!1});let i={ArrowLeft:()=>e.panBy(-Re,0),ArrowRight:()=>e.panBy(Re,0),ArrowUp:()=>e.panBy(0,-Re),ArrowDown:()=>e.panBy(0,Re),"+":()=>e.zoomBy(2),"=":()=>e.zoomBy(2),"-":()=>e.zoomBy(1/2),0:()=>e.reset()};n.addEventListener("keydown",a=>{let l=Ee(a)?void 0:i[a.key];l&&(a.preventDefault(),a.stopPropagation(),l())})}var et=(n,e,t)=>Math.max(e,Math.min(t,n)),se=class{size;homePool;#e;#s;#n;scale;start=0;constructor(e,t,s,o,r){this.size=e,this.homePool=t,this.#e=s/(Math.ceil(e/t)*t),this.#s=r,this.#n=o,this.scale=this.homeScale}get homeScale(){return Math.min(this.#e,this.#n/this.size)}get atHome(){return this.scale<=this.homeScale}get pixels(){return Math.max(1,Math.min(Math.round(this.size*this.scale),this.#n))}toPixel(e){return(e-this.start)*this.scale}indexAt(e){return et(Math.floor(this.start+e/this.scale),0,this.size-1)}setRoom(e){let t=this.atHome?0:this.scale;this.#n=e,this.zoom(t,0)}zoom(e,t){let s=this.start+t/this.scale;this.scale=et(e,this.homeScale,this.#s),this.moveTo(s-t/this.scale)}moveTo(e){this.start=et(e,0,Math.max(0,this.size-this.#n/this.scale))}centre(e){this.moveTo(Math.round(e+.5-this.pixels/this.scale/2))}get whole(){return{start:0,stop:this.size,pool:this.homePool}}stretch(e){if(this.atHome)return this.whole;let t=this.scale>=1?1:Math.min(this.homePool,Math.ceil(2/this.scale)),s=this.pixels/this.scale,o=Math.floor(Math.max(0,this.start-s*e)/t),r=Math.ceil((this.start+s*(1+e))/t-1e-9);return{start:o*t,stop:Math.min(this.size,r*t),pool:t}}isCoveredBy(e){let t=this.stretch(0);return e.pool===t.pool&&e.start<=t.start&&e.stop>=t.stop}},G=({start:n,stop:e,pool:t})=>Math.ceil((e-n)/t);var tt=12,Bn={max:"maximum",min:"minimum",mean:"mean",rms:"rms"},nt=n=>[0,2,4].map(e=>Number.parseInt(n.replace("#","").slice(e,e+2),16));function Fn(n){let e=Math.floor(n.length/500)+ +(n.length>=64),[t=0,s=0,o=0,r=0]=[0,e,-1-e,-1].map(a=>n.at(a)),i=(o-s)/4;return s===o?[t,r]:[t>=s-4*i?t:s-i,r<=o+4*i?r:o+i]}function Pt(n,{spread:e},t,s){let[o,r]=e.range,[i,a]=[o<0&&r>0,o<0&&r<=0],l=i?"largest":a?"min":"max",c=s?t.pooling==="largest"?l:t.pooling:"max",u=i&&(c==="largest"||!s&&e.sparse),m=e.fillBelow??-1/0,d=new Float64Array(n.high.length);for(let h=0;h<d.length;h++){let f=n.high[h]??NaN,b=n.low[h]??f,y=b>=m?b:f;d[h]=f<m?NaN:u?Math.max(f,-y):c==="min"?y:f}let g=c==="largest"?"largest |x|":Bn[c];return{values:d,magnitudes:u,words:g}}function _n(n){let e=n.slice().sort();return e.subarray(0,e.findLastIndex(Number.isFinite)+1)}function st(n,e,t,s){let{spread:o}=e,r=s&&t.norm!=="log"?void 0:_n(n),[i,a]=s||!r?o.range:[r[0]??0,r.at(-1)??0],l=s||!r?o.usual:Fn(r),c=Array.isArray(t.range)?t.range:void 0,[u,m]=c??(t.range==="robust"?l:[i,a]),d=t.norm==="log",g=u<0&&m>0&&!d&&!t.image;if(g&&!c&&([u,m]=[Math.min(u,-m),Math.max(m,-u)]),d){m=Math.max(m,-u)||1;let E=r?.reduce((O,N)=>N?Math.min(O,Math.abs(N)):O,m)??m;u=c&&u>0?u:Math.min(m/10,Math.max(E,m*1e-12))}else o.whole&&!c&&(s||r?.every(Number.isInteger))&&([u,m]=[Math.floor(u),Math.ceil(m)]);let h=t.norm==="linear",f=s&&o.whole&&h&&!c&&m>u&&m-u<11,b=o.sparse?"pattern":"Blues",y=g?"RdBu_r":m<=0&&u<0?`${b}_r`:b,x=e.ramps[t.map==="auto"?y:t.map]??"",v=((f&&t.map==="auto"?e.categories.slice(0,m-u+1):void 0)??x.match(/.{6}/g)??[]).map(nt),S=Math.max(m,-u)/1e3,A={linear:E=>E,log:E=>Math.log(Math.abs(E)),symlog:E=>Math.sign(E)*Math.log1p(Math.abs(E)/S)}[t.norm],[M,T]=[A(u),A(m)-A(u)],C=m||o.origin!=="0"?.5:0,k=X(u,m,3);return{steps:v,top:(Math.max(a,d?-i:a)>m?"\u2265":"")+_(o,m,k),bottom:(i<u?"\u2264":"")+_(o,u,k),colour(E){let O=T>0?Math.max(0,Math.min(1,(A(E)-M)/T)):C;return v[Math.round(O*(v.length-1))]??[0,0,0]}}}function re(n,e,{marks:t,spread:s}){if(n&Pe)return t.nan;if(n&Ne)return t.posinf;if(n&$e&&!s.masked)return t.neginf;if(n&Oe)return null;if(Number.isNaN(e))return s.sparse?t.unstored:t.masked}function Nt(n,e,t,s){let{marks:o,spread:r}=t,i=new Map;e.forEach((d,g)=>{let h=re(n.flags[g]??0,d,t);if(h===void 0)return;let f=i.get(h)??i.set(h,[]).get(h);f&&f.length<=tt&&f.push(g)});let a={nan:"NaN",posinf:"+inf",neginf:"-inf",masked:"masked",unstored:"not stored"},l=[],c=[];for(let[d,g]of Object.entries(a)){let h=o[d],f=i.get(h)??[];f.length&&c.push([h,g]),f.length<=tt&&!["masked","unstored"].includes(d)&&l.push(...f.map(y=>[y,h]))}i.has(null)&&c.push(["#999","hatched: not read"]);let u=e.reduce((d,g)=>d+ +!Number.isNaN(g),0);r.sparse&&u<=tt&&e.length>256&&e.forEach((d,g)=>{Number.isNaN(d)||l.unshift([g,o.ink])});let m=s&&u>=16?jn(n,e,t):[];return m.length&&c.push([o.outlier,"ring: far from the rest"]),{rings:[...m.map(d=>[d,o.outlier]),...l],legend:c}}function jn({low:n,high:e},t,{spread:s}){let o=[];t.forEach((a,l)=>{let c=(n[l]??0)>=(s.fillBelow??-1/0)?n[l]??0:s.centre,u=Math.max((e[l]??0)-s.centre,s.centre-c);Number.isNaN(a)||u<=(o[3]?.[1]??-1)||(o.push([l,u]),o.sort((m,d)=>d[1]-m[1]).splice(4))});let r=t.length>256?2:10,i=a=>{let[l=0,c=0]=[o[a-1]?.[1],o[a]?.[1]];return l>c&&l>=r*c};return o.slice(0,[3,2,1].find(i)??0).map(([a])=>a)}var qn=50;function Be({choices:n,setup:e}){let{pooling:t}=n.colouring;return(t==="mean"||t==="rms")&&!e.spread.sparse?t:null}var Fe=n=>`${n.layout.selection().start} ${Be(n)}`;function ot({layout:n}){return Math.min(64,n.axes[n.axisOf("panels")]?.count??1)}async function $t(n,e,t){let{layout:s}=n,o=["panels","rows","columns","colour"].map(x=>s.axisOf(x)),r=ot(n),i=[{start:0,stop:r,pool:1},e,t,{start:0,stop:3,pool:1}],a=Object.fromEntries(o.map((x,w)=>[x,i[w]])),l=s.axes.map((x,w)=>i[o.indexOf(w)]?.pool??1),[c,u]=[s.selection(a),Fe(n)],m=await n.engine.tile({...c,pool:l,average:Be(n)}),d=ue(te(c).map((x,w)=>Math.ceil(x/(l[w]??1)))),[g=0,h=0,f=0,b=0]=o.map(x=>d[x]),y=(x,w,v)=>w?Math.floor(x/w)%v:0;return m&&{...m,key:u,rows:e,columns:t,panels:r,at:(x,w,v,S=0)=>x*g+w*h+v*f+S*b,place:x=>[y(x,g,r),y(x,h,G(e)),y(x,f,G(t))]}}function rt(n,e){let{setup:t,layout:s}=e,{colouring:o}=e.choices,[r,i]=[G(n.rows),G(n.columns)],a=n.rows.pool*n.columns.pool>1,{values:l,magnitudes:c,words:u}=Pt(n,t,o,a),m=o.separate&&n.panels>1,d=s.axisOf("colour")>=0,g=!(a||s.reduction||t.spread.sparse),h=d||m?void 0:st(l,t,o,g),f=t.imaging?.range??[],b=new Map(Object.values(t.marks).map(C=>[C,nt(C)])),y=Array.from({length:n.panels},(C,k)=>{let E=(P,$=0)=>n.at(k,Math.floor(P/i),P%i,$),N=d?void 0:h??st(Float64Array.from({length:r*i},(P,$)=>l[E($)]??NaN),t,o,!1),I=(P,$)=>{let[B,oe]=f[$]??t.spread.range;return 255*((l[E(P,$)]??0)-B)/(oe-B)},R=new Uint8ClampedArray(4*r*i);for(let P=0;P<r*i;P++){let $=E(P),B=l[$]??NaN,oe=n.flags[$]??0;d&&(oe|=(n.flags[E(P,1)]??0)|(n.flags[E(P,2)]??0));let V=re(oe,B,t);if(V===null)continue;let Me=V?b.get(V):N?.colour(B);for(let Q=0;Q<3;Q++)R[4*P+Q]=Me?.[Q]??I(P,Q);R[4*P+3]=V===t.marks.unstored?qn:255}return R}),x=y.map(C=>{let k=new OffscreenCanvas(i,r);return k.getContext("2d")?.putImageData(new ImageData(C,i),0,0),k}),w=s.axisOf("rows")<0,v=`${K(n.rows.pool)}\xD7${K(n.columns.pool)}`,S=Be(e)??"minimum to maximum",A=w?`${S} of each ${K(n.columns.pool)}`:`${u} in each ${v} block`,M=s.axes[s.axisOf("panels")]?.count??1,T=[a?A:`one ${w?"point":"cell"} for each ${c?"|x|":"value"}`,o.norm!=="linear"&&!w&&`${o.norm} scale`,m&&!d&&!w&&"each panel on its own scale",M>n.panels&&`the first ${n.panels} of ${K(M)} panels`];return{pictures:x,pixels:y,values:l,scale:l.some(Number.isFinite)?h:void 0,magnitudes:c||o.norm==="log",...Nt(n,l,t,!(o.image||s.reduction||Be(e))),caption:T.filter(Boolean).join("; ")}}var[Ot,Wn]=[25,64],[Dn,Ht,Un,It]=[175,420,72,22],[ie,Kn]=[4,13];function Rt(n,e,t){let s=Math.max(1,Math.round(e));return n<=s?[1,Math.floor(s/n)*n]:[Math.ceil(n/Math.max(1,Math.floor(s/t))),s]}var _e=class{rows;columns;isLine;panels;across;title;constructor(e,t){let{layout:s,setup:o}=e,r=s.axisOf("rows"),[i,a]=[s.axes[r]?.count??1,s.use(s.axisOf("columns")).count];this.isLine=r<0,this.panels=ot(e),this.title=s.axisOf("panels")<0?0:Kn;let l=o.labels[r]?Math.min(Ht,15*i):0,c=this.panels>1||e.isImage?Ht*.8:Math.max(Dn,l),u=M=>[c/Math.ceil(this.panels/M)-this.title-ie*+(this.panels>1),Math.floor((t+ie)/M-ie)],m=M=>{let[T,C]=u(M);return this.isLine?Math.min(T,C/4):Math.min(T/i,C/a,It)},d=Array.from({length:this.panels},(M,T)=>this.panels-T);this.across=d.reduce((M,T)=>m(T)>m(M)?T:M);let[g,h]=u(this.across).map(Math.floor),f=Math.min(g/i,h/a,It),[b,y]=[i*f,a*f];b<g/3&&(b=Math.max(b,Math.min(i*12,g/2))),y<Math.min(g,h)/2&&(y=Math.max(y,Math.min(a*12,h)));let x=this.isLine||e.isImage?1:2,[w,v]=Rt(i,b,x),[S,A]=Rt(a,this.isLine?Math.min(h,a*24):y,x);this.isLine&&(v=Math.min(Un,g)),o.home&&s.isUsual&&!l&&!e.isImage&&([v,A]=o.home.size,[w,S]=[o.home.pool.at(-2)??1,o.home.pool.at(-1)??1]),this.rows=this.isLine?new se(1,1,v,v,v):new se(i,w,v,Math.max(v,g),Ot),this.columns=new se(a,S,A,h,Wn)}get atHome(){return this.rows.atHome&&this.columns.atHome}get#e(){return[this.columns.pixels+ie,this.title+this.rows.pixels+ie]}get size(){let[e,t]=this.#e;return[e*this.across-ie,t*Math.ceil(this.panels/this.across)-ie]}corner(e){let[t,s]=this.#e;return[e%this.across*t,Math.floor(e/this.across)*s+this.title]}locate(e,t){let[s,o]=this.#e,r=Math.min(this.across-1,Math.floor(e/s)),i=Math.max(0,Math.min(this.panels-1,Math.floor(t/o)*this.across+r)),[a,l]=this.corner(i);return[i,e-a,t-l]}zoomBy(e,t=this.columns.pixels/2,s=this.rows.pixels/2){let[o,r]=[this.rows.scale,this.columns.scale],i=e*(this.isLine||o>=Ot?r:Math.min(o,r));this.rows.zoom(i,s),this.columns.zoom(i,t)}};var zt=12,Gn=n=>n.replace(/^([≤≥]?)-/,"$1\u2212");function it(...n){return p("div",{class:"ends muted small"},...n.map(e=>p("div",{},Gn(e))))}function Bt({scale:n,magnitudes:e}){if(!n)return[];let t=100/n.steps.length,s=n.steps.map((r,i)=>`rgb(${r}) ${i*t}% ${(i+1)*t}%`),o=p("div",{class:"bar",role:"img","aria-label":"colour bar"});return o.style.background=`linear-gradient(to top, ${s})`,[o,it(n.top,e?"|x|":"",n.bottom)]}function Ft({caption:n,legend:e}){let t=([s,o])=>p("span",{},p("span",{style:`color:${s}`},"\u25A0 "),p("span",{class:"muted"},o));return[p("span",{class:"muted"},n),...e.map(t)]}function at(n,e,t,s,o){let r=e.setup.labels[t];if(n.hidden=!r,!r)return;n.style[o==="top"?"width":"height"]||=`${Math.min(84,6.2*r.reduce((l,c)=>Math.max(l,c.length),0))+6}px`;let i=Math.ceil(zt/s.scale),a=[];for(let l=Math.ceil(s.indexAt(0)/i)*i;l<=s.indexAt(s.pixels-1);l+=i){let c=s.toPixel(l+.5),u=p("span",{style:`${o}:${c-zt/2}px`},r[e.layout.indexAt(t,l)]??"");c>=0&&c<=s.pixels&&a.push(u)}n.replaceChildren(...a)}var _t=8,qt={font:"11px Menlo, Consolas, monospace",textAlign:"center",textBaseline:"middle"},lt=({rows:n,columns:e})=>e.scale>=30&&n.scale>=14;function jt(n,e){return[n.toPixel(e.start),G(e)*e.pool*n.scale]}function xe(n,e,t){return n.toPixel(e.start+(t+.5)*e.pool)}function Wt(n,e,t,s){n.beginPath(),n.arc(e,t,7,0,2*Math.PI);for(let[o,r]of[[4,"#fff"],[2,s]])Object.assign(n,{lineWidth:o,strokeStyle:r}),n.stroke()}function Vn(n,e,t){n.beginPath();for(let s=0;s<e+t;s+=6)n.moveTo(s,0),n.lineTo(s-t,t);Object.assign(n,{lineWidth:.7,strokeStyle:"#999",globalCompositeOperation:"destination-over"}),n.stroke(),n.globalCompositeOperation="source-over"}function Yn(n,{rows:e,columns:t}){n.fillStyle="rgba(255, 255, 255, 0.35)";for(let s=Math.floor(t.start)+1;t.toPixel(s)<t.pixels;s++)n.fillRect(Math.round(t.toPixel(s)),0,1,e.pixels);for(let s=Math.floor(e.start)+1;e.toPixel(s)<e.pixels;s++)n.fillRect(0,Math.round(e.toPixel(s)),t.pixels,1)}function Dt(n,e,t,s,o){let{rows:r,columns:i}=s;n.imageSmoothingEnabled=!1;for(let{tile:u,painted:m}of e){let[[d,g],[h,f]]=[jt(r,u.rows),jt(i,u.columns)];n.clearRect(h,d,f,g),n.drawImage(m.pictures[t],h,d,f,g)}let{tile:a,painted:l}=e.at(-1);if(l.legend.some(([,u])=>u.startsWith("hatched"))&&Vn(n,i.pixels,r.pixels),i.scale>=14&&r.scale>=14&&Yn(n,s),!(o&&lt(s)&&a.short)){for(let[u,m]of l.rings){let[d,g,h]=a.place(u);d===t&&Wt(n,xe(i,a.columns,h),xe(r,a.rows,g),m)}return}Object.assign(n,qt);let c=G(a.columns);for(let u=0;u<c*G(a.rows);u++){let[m,d]=[Math.floor(u/c),u%c],g=a.short[a.at(t,m,d)]??"";if(n.measureText(g).width>i.scale-2)continue;let[h=0,f=0,b=0,y=0]=l.pixels[t]?.subarray(4*u,4*u+4)??[];n.fillStyle=.3*h+.59*f+.11*b>140?"#111":"#fff",y<255&&(n.fillStyle=J),n.fillText(g,xe(i,a.columns,d),xe(r,a.rows,m)+.5)}}function Ut({tile:n,painted:e},t,{spread:s}){let[o=NaN,r=NaN]=[n.low[t],n.high[t]];return Number.isNaN(e.values[t])?s.sparse&&!n.flags[t]?[0,0]:[NaN,NaN]:[o>=(s.fillBelow??-1/0)?o:r,r]}function Kt(n,e){let t=[1/0,-1/0];for(let s=0;s<n.tile.high.length;s++){let[o,r]=Ut(n,s,e);o<t[0]&&(t[0]=o),r>t[1]&&(t[1]=r)}return t}function Gt(n,e,t,s,o,[r,i]){let{tile:a,painted:l}=e,[{columns:c},u,m]=[s,s.rows.pixels,G(a.columns)],d=a.columns.pool*c.scale,g=Array.from({length:m},(v,S)=>a.at(t,0,S)),h=v=>i>r?(v-r)/(i-r):v*0+.5,f=g.map(v=>Ut(e,v,o).map(h)),b=v=>f[v]?.[1]??NaN,y=v=>xe(c,a.columns,v),x=(v=0)=>u-_t-v*(u-2*_t);n.globalAlpha=d>8?.45:1,g.forEach((v,S)=>{let A=re(a.flags[v]??0,b(S),o);A!==void 0&&(n.fillStyle=A??"rgba(128, 128, 128, 0.3)",n.fillRect(y(S)-Math.max(d,1.5)/2,0,Math.max(d,1.5),u))});let w=o.marks.ink;Object.assign(n,{globalAlpha:1,fillStyle:w,strokeStyle:w,lineJoin:"round"}),n.lineWidth=d<3?1:1.5;for(let v=0,S=0;v<m;v=++S)if(!Number.isNaN(b(v))){for(;!Number.isNaN(b(S+1));)S++;n.beginPath();for(let A=v;A<=S;A++)n.lineTo(y(A),x(b(A)));for(let A=S;A>=v;A--)n.lineTo(y(A),x(f[A]?.[0]));n.fill(),n.stroke();for(let A=v;A<=S&&(d>=8||v===S);A++)n.beginPath(),n.arc(y(A),x(b(A)),2.2,0,2*Math.PI),n.fill()}Object.assign(n,qt,{fillStyle:J}),g.forEach((v,S)=>{let A=a.short?.[v];if(!A||d<30||n.measureText(A).width>d-2)return;let M=Number.isNaN(b(S))?.5:b(S),T=M>.85||M>.15&&(b(S-1)+b(S+1))/2>M;n.fillText(A,y(S),x(M)+(T?12:-11))});for(let[v,S]of d<30?l.rings:[]){let[A,,M]=a.place(v),[T=NaN,C=NaN]=f[M]??[];A===t&&Wt(n,y(M),x(Number.isNaN(C)?.5:C>=1-T?C:T),S)}}function Vt(n,e,t,{rows:s,columns:o}){if(o.scale<5||s.scale<5)return;let[r,i]=[o.toPixel(t),s.toPixel(e)];for(let[a,l]of[[1.5,"#fff"],[.5,"#111"]])Object.assign(n,{lineWidth:1,strokeStyle:l}),n.strokeRect(r+a,i+a,o.scale-2*a,s.scale-2*a)}var je=class{element=p("div",{class:"readout",role:"tooltip",hidden:""});#e;#s;#n;#t="";constructor(e){this.#e=e,this.#s=z(async()=>{let t=this.#n;if(t&&e.layout.axisOf("colour")>=0&&ee(te(t))<=4){let c=await e.engine.texts(t);c&&t===this.#n&&this.#o(`${e.name(t)} = ${c.join(", ")}`);return}let s=t&&await e.engine.probe(t);if(!s||t!==this.#n)return;let o=e.name(t);if(!s.index)return this.#o(o,"zoom in for values");let r=q(t,s.index),i=e.name(e.only(r)),a=e.choices.colouring.pooling!=="largest",l=s.note??(i===o?"":`${a?"largest |x| in":"stands out in"} ${o}`);this.#o(`${i} = ${s.text}`,e.labelsAt(r),l)})}show(e,t,s,o){let r=this.#e.name(e);if(this.element.hidden=!1,`${r} ${t}`!==this.#t){this.#t=`${r} ${t}`,this.#n=t===void 0?e:void 0;let i=q(e,e.start.map(()=>0));this.#n?this.#o(r):this.#o(`${r} = ${t}`,this.#e.labelsAt(i)),this.#n&&this.#s()}this.element.style.left=`${s}px`,this.element.style.top=`${o}px`,this.#r()}hide(){this.element.hidden=!0,this.#n=void 0,this.#t=""}#o(e,...t){let{reduction:s}=this.#e.layout,o=[...t,s?`${s==="max"?"max |x|":s} over the slices`:""];this.element.replaceChildren(p("code",{},e),...o.filter(Boolean).map(r=>p("div",{},r))),this.#r()}#r(){this.element.style.margin="0";let[e,t]=[this.#e.session.card,this.element].map(s=>s.getBoundingClientRect());!e||!t||(this.element.style.margin=`${Math.max(0,e.top-t.top)}px 0 0 ${-Math.max(0,t.right-e.right)}px`)}};var Yt=.2,Jn="Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.",de=class{element;caption=p("div",{class:"row"});geometry;form;onChange=()=>{};onSteer=()=>{};drifted=!1;#e;#s=p("canvas",{tabindex:"0",role:"img","aria-label":Jn,"aria-busy":"true"});#n=p("div",{class:"scale"});#t=[p("div",{class:"ticks down"}),p("div",{class:"ticks along"})];#o;#r=z(()=>this.#w());#i;#a;#u;#m=[0,1];#l;#c=!1;#p=0;constructor(e,t){this.#e=e,this.form=`${e.layout.form} ${e.isImage}`,this.geometry=new _e(e,t);let s=e.choices.viewport;for(let r of s?.form===this.form?["rows","columns"]:[])this.geometry[r].zoom(s?.[r][0]??0,0),this.geometry[r].moveTo(s?.[r][1]??0);this.#o=new je(e);let o=p("div",{class:"pane"},this.#s,this.#n,this.#o.element);this.element=p("div",{class:"ticked"},...this.#t,o),ze(this.#s,this),this.refresh()}get hasDrawn(){return!!this.#u}get visible(){let{rows:e,columns:t}=this.geometry,s=o=>({start:o.indexAt(0),stop:o.atHome?o.size:o.indexAt(o.pixels-.5)+1});return this.#d({rows:s(e),columns:s(t)})}refresh(){let{rows:e,columns:t}=this.geometry,s=o=>[o.atHome?0:o.scale,o.start];this.#e.choices.viewport={form:this.form,rows:s(e),columns:s(t)},this.#s.ariaBusy="true",this.#r(),this.#h()}recolour(){let e=t=>t&&{tile:t.tile,painted:rt(t.tile,this.#e)};[this.#i,this.#a]=[e(this.#i),e(this.#a)],this.refresh()}jump(){let[,e=0,t=0]=this.#b()??[];for(let[s,o]of[[this.geometry.rows,e],[this.geometry.columns,t]])s.zoom(1/0,0),s.centre(o);this.#l=void 0,this.#c=!0,this.refresh()}zoomBy(e,t,s){let[,...o]=t===void 0?[]:this.geometry.locate(t,s??0);this.geometry.zoomBy(e,...o),this.refresh(),this.onSteer()}panBy(e,t){let{rows:s,columns:o}=this.geometry;s.moveTo(s.start+t/s.scale),o.moveTo(o.start+e/o.scale),this.refresh(),this.onSteer()}reset(){this.#c=!1,this.zoomBy(0)}pointAt(e){this.#l=e,this.#c=!1,this.#h(),this.onSteer()}follow(e){for(let t of["rows","columns"]){let s=e.geometry[t];this.geometry[t].zoom(s.atHome?0:s.scale,0),this.geometry[t].moveTo(s.start)}[this.#l,this.#c]=[e.#l,e.#c],this.refresh()}async pick(e,t){let[s,o]=[this.#e,this.#u],r=o&&this.#y(this.#g([e,t]),o),i=r&&await s.engine.probe(r);if(!i?.index||!r)return;s.cursor=q(r,i.index);let a=new Array(s.setup.rank).fill(0);for(let[l,c]of s.setup.axes.entries())a[c]=s.cursor[l]??null;s.session.link.state?.set("clicked",a),this.#h()}#d(e){let{layout:t}=this.#e,s=Object.entries(e).map(([o,r])=>[t.axisOf(o),r]);return t.selection(Object.fromEntries(s))}#g([e,t]){let[s,...o]=this.geometry.locate(e,t);return[s,this.geometry.rows.indexAt(o[1]),this.geometry.columns.indexAt(o[0])]}#b(){let{cursor:e,layout:t}=this.#e,s=t.axes.every((r,i)=>r.role!=="slider"||r.index===e?.[i]),o=["panels","rows","columns"].map(r=>{let i=t.axisOf(r);return i<0?0:t.position(i,e?.[i]??-1)});return e&&s&&!o.includes(void 0)?o:void 0}#y([e,t,s],{tile:o}){let r=(i,{size:a},{pool:l})=>{let c=i-i%l;return{start:c,stop:Math.min(a,c+l)}};return this.#d({panels:{start:e,stop:e+1},rows:r(t,this.geometry.rows,o.rows),columns:r(s,this.geometry.columns,o.columns)})}#x(e){let{rows:t,columns:s}=this.geometry,o=e?.tile;return o?.key===Fe(this.#e)&&t.isCoveredBy(o.rows)&&s.isCoveredBy(o.columns)}get#f(){let e=this.#e;return!e.session.signal.aborted&&this.form===`${e.layout.form} ${e.isImage}`}async#w(){let{atHome:e,rows:t,columns:s,panels:o}=this.geometry,r=e?this.#i:this.#a,i=lt(this.geometry)&&!r?.tile.short&&o===1;if(!this.#f||this.#x(r)&&!i)return;let a=await $t(this.#e,t.stretch(Yt),s.stretch(Yt));if(!a||!this.#f)return;let l={tile:a,painted:rt(a,this.#e)};e?this.#i=l:this.#a=l,this.drifted||=!!a.drifted,this.#h()}#h(){this.#p||=requestAnimationFrame(()=>{this.#p=0,this.#f&&(this.#v(),this.onChange())})}#v(){let[e,t,s]=[this.#e,this.geometry,this.#s],o=[this.#i,t.atHome?void 0:this.#a].filter(f=>f!==void 0),r=o.filter(({tile:f})=>f.key===Fe(e)),i=r.length?r:o.slice(-1),[a,l]=[i.at(-1),this.#x(i.at(-1))];s.classList.toggle("outdated",!l),s.classList.toggle("zoomed",!t.atHome),s.ariaBusy=String(!l);let c=D(s,...t.size),[u,m,d]=["rows","columns","panels"].map(f=>e.layout.axisOf(f));if(at(this.#t[0],e,t.panels>1?-1:u,t.rows,"top"),at(this.#t[1],e,t.panels>1?-1:m,t.columns,"left"),!c||!a)return;a!==this.#u&&this.#M(a);let g=this.#l&&this.#g(this.#l),h=this.#b();for(let f=0;f<t.panels;f++){if(c.save(),c.translate(...t.corner(f)),c.beginPath(),c.rect(0,-t.title,t.columns.pixels,t.title+t.rows.pixels),c.clip(),t.title){let b=e.layout.indexAt(d,f);Object.assign(c,{font:"10px system-ui, sans-serif",fillStyle:J}),c.fillText(e.label(d,b)??String(b*(e.factors[d]??1)),0,-3),c.beginPath(),c.rect(0,0,t.columns.pixels,t.rows.pixels),c.clip()}t.isLine?Gt(c,a,f,t,e.setup,this.#m):Dt(c,i,f,t,e.layout.axisOf("colour")<0);for(let b of t.isLine?[]:[h,g])b?.[0]===f&&Vt(c,b[1],b[2],t);c.restore()}this.#S(g??(this.#c?h:void 0),l?a:void 0)}#M(e){let{setup:t}=this.#e;if(this.#u=e,this.caption.replaceChildren(...Ft(e.painted)),!this.geometry.isLine){this.#n.replaceChildren(...Bt(e.painted));return}this.#m=Kt(e,t);let[s,o]=this.#m,r=[o,s].map(i=>_(t.spread,i,X(s,o,3)));this.#n.replaceChildren(...o>=s?[it(...r)]:[])}#S(e,t){let{rows:s,columns:o}=this.geometry,[r=0,i=0,a=0]=e??[],[l,c]=[o.toPixel(a+1),s.toPixel(i+.5)],u=this.#l||l>0&&l<=o.pixels+1&&c>0&&c<=s.pixels;if(!e||!t||!u){this.#o.hide();return}let{tile:m}=t,d=(y=0)=>m.exact?.[m.at(r,i-m.rows.start,a-m.columns.start,y)],g=this.#e.layout.axisOf("colour")>=0,[h,f]=this.geometry.corner(r),b=g&&d()?[0,1,2].map(d).join(", "):d();this.#o.show(this.#y(e,t),b,h+l+6,f+Math.min(c,s.pixels))}};var Xn=68;async function Qn(n,e){let t=(a,l)=>({key:e,method:a,params:l}),s={request:(a,l,c)=>n.link.request("child",t(a,l),c)},o=(a,l)=>n.ask("child",t(a,l)),r=await o("open",{}),i=r?.kind==="tensor"&&r.picture;return i?pe.open({...n,link:s,ask:o,choices:new Map},i):void 0}async function Jt(n,e){let{card:t}=n,s=await Promise.all(e.panes.map(f=>Qn(n,f))),o=s.filter(f=>f!==void 0),[r,i]=[o[0],t.querySelector(".nbt-panes")];if(!r||!i||o.length<s.length||n.signal.aborted)return;let a=f=>f.map((b,y)=>Math.floor(b/(r.factors[y]??1)));a(e.places.at(-1)??[]).forEach((f,b)=>{r.layout.use(b).role==="slider"&&(r.layout.use(b).index=f)});let l=o.map((f,b)=>{f.choices.layout=r.layout;let y=i.querySelectorAll(".nbt-figure")[b],x=Number.parseInt(y.parentElement?.style.width??"",10),w=new de(f,Math.min(x,i.clientWidth||x)-Xn);return H(y,w.element,p("div",{class:"small"},w.caption)),w}),c=p("code");for(let f of l)f.onSteer=()=>{for(let b of l)b!==f&&b.follow(f)},f.onChange=()=>{c.textContent=r.name(f.visible)};r.on(["layout"],()=>{for(let f of l)f.refresh()}),t.querySelectorAll(".nbt-place").forEach((f,b)=>{f.style.textDecoration="underline dotted",F(f,"jump to it",()=>{for(let y of o)y.jumpTo(a(e.places[b]??[]));for(let y of l)y.jump()})});let u=l.at(-1),m=p("span",{class:"zoom"},L("\u2212","zoom out",()=>u.zoomBy(1/3)),L("+","zoom in",()=>u.zoomBy(3)),L("fit","show the whole slice",()=>u.reset())),d=p("span",{class:"small muted"},r.setup.current?"current values":""),g=p("span",{class:"small warning"},r.setup.local?.note??""),h=p("div",{class:"row"},m,Ce(r),c,d,g);i.before(H(p("div",{style:"margin:4px 0 2px"}),h)),t.addEventListener("pointerleave",()=>u.pointAt(),{signal:n.signal})}function ae(n,e){return Number(new RegExp(`nbt-${e}-(\\d+)`).exec(n.className)?.[1])}function le(n,e,t,s=null){let o=new WeakSet,r=async l=>{let[,c,u,m]=/nbt-gap-(\d+)-(\d+)-(\d+)/.exec(l.className)??[];if(o.has(l))return;o.add(l);let d=await n.ask("nodes",{nodes:[Number(c),Number(u),Number(m)],generation:s});if(o.delete(l),d===void 0)return;let g=p("template");g.innerHTML=d,i(g.content),l.replaceWith(g.content)},i=l=>{for(let c of l.querySelectorAll(".nbt-gap"))F(c,"show more",()=>r(c));for(let c of l.querySelectorAll("[class^=nbt-leaf-]"))F(c,"open it",()=>t(ae(c,"leaf")))};i(e);let a=({target:l})=>{let c=l,u=c.querySelector(":scope > div > .nbt-gap:only-child");c.open&&u&&r(u)};e.addEventListener("toggle",a,!0)}function ct(n,e,t){let s=[...n.querySelectorAll("[class^=nbt-sort-]")],o=p("span",{"aria-hidden":"true"}),r=()=>{o.remove(),o.textContent=e.descending?"\u25BE":"\u25B4",s.find(i=>ae(i,"sort")===e.column)?.append(o)};for(let i of s){let[a,l]=[ae(i,"sort"),i.style.textAlign!=="left"];F(i,`sort by ${i.textContent}`,()=>{e.column!==a?Object.assign(e,{column:a,descending:l}):e.descending===l?e.descending=!l:e.column=null,r(),t()})}r()}function Xt(n,e,t){let s=[...n.querySelectorAll(".nbt-row")].map((r,i)=>({row:r,keys:e[i]})),o=()=>{let r=s.toSorted((i,a)=>{let[l="",c=""]=[i,a].map(({keys:m})=>m?.[t.column??-1]),u=typeof l=="number"?l-Number(c):l.localeCompare(String(c),void 0,{numeric:!0});return t.descending?-u:u});n.append(...r.map(({row:i})=>i))};ct(n,t,o),o()}var Qt=["B","KiB","MiB","GiB","TiB","PiB"];function j(n){let[e,t]=[n,0];for(;Math.abs(e)>=1023.5&&t<Qt.length-1;)e/=1024,t++;let s=10**(e>=100?0:e>=10?1:2),o=e*s;return`${(o%1===.5?2*Math.round(o/2):Math.round(o))/s} ${Qt[t]}`}var we=12,Zn=12,[Zt,en,tn]=["#2f6fb7","#a9c7e8","#e8b04b"];function es(n,e){let t=n.reduce((i,a)=>i+a.size,0),s=Math.max(n[0]?.size??1,t/Zn,1)/e,[o,r]=[0,0];return n.map(i=>{let a=Math.max(3,Math.floor(i.size/s));return o+a>e&&([o,r]=[0,r+we]),o+=a+2,{segment:i,x:o-a-2,y:r,width:a}})}function ts(n,e,t){let s=D(n,t,(e.at(-1)?.y??0)+we);if(s)for(let{segment:o,x:r,y:i,width:a}of e){s.fillStyle=o.blocks.length?tn:en,s.fillRect(r,i,a,we-2),s.beginPath();let l=a/o.size;for(let[c,u]of o.blocks)s.rect(r+c*l,i,Math.min(a-c*l,u*l),we-2);s.fillStyle=Zt,s.fill()}}function ns({segment:n,x:e,width:t},s,o){let r=(s-e)/t*n.size,[i=0,a=0,l=0]=n.blocks.findLast(([m])=>m<=r)??[],c=n.blocks.find(([m])=>m>r)?.[0]??n.size;return`${r<i+a?`${j(a)} from ${o[l]}`:`${j(c-i-a)} free`}, in a segment of ${j(n.size)} (${n.kind})`}function nn({maps:n,places:e},t){let s=p("canvas",{role:"img","aria-label":"map of segments and blocks"}),o=p("div",{class:"muted"}),r=p("div",{role:"tooltip"},"\xA0"),i=[],a=n.map(u=>{let m=()=>{i=es(u.segments,t),ts(s,i,t),o.textContent=u.words;for(let g of a)g.ariaPressed=String(g===d)},d=L(u.name,`segments at ${u.name}`,m);return d});a[0]?.click(),s.addEventListener("pointermove",({offsetX:u,offsetY:m})=>{let d=i.find(g=>m>=g.y&&m<g.y+we&&u>=g.x&&u<g.x+g.width);r.textContent=d?ns(d,u,e):"\xA0"});let l=Object.entries({allocated:Zt,cached:en,fragmented:tn}).map(([u,m])=>p("span",{},p("span",{style:`color:${m}`},"\u25A0 "),u)),c=p("div",{class:"row"},p("span",{class:"tools"},...a),...l);return p("div",{class:"small map"},c,o,s,r)}var ut=130,mt=14,ss=1.06,os="#f0047f",rs="Live bytes over time. Click to pick a moment; double-click to zoom, and drag to pan.",qe=class{element;#e=p("canvas",{tabindex:"0",role:"img","aria-label":rs});#s=p("div",{class:"readout",role:"tooltip",hidden:""});#n;#t;#o;#r;#i;#a=0;#u=0;constructor(e,t,s){let o=e.info.events+1;this.#n=e,this.#i=s,this.#t=new se(o,1,t,t,Math.max(12,t/o));let r=e.live[e.info.peak]??0;this.#o=e.info.reserved.reduce((l,[,c])=>Math.max(l,c),r),this.#r=e.info.spans.length?mt:0;let i=[j(this.#o),"0"].map(l=>p("div",{},l)),a=p("div",{class:"ends muted small"},...i);a.style.marginTop=`${this.#r}px`,this.element=p("div",{class:"pane"},this.#e,a,this.#s),ze(this.#e,this)}setWidth(e){this.#t.setRoom(e),this.#l()}show(e){this.#a=e;let t=this.#t.toPixel(e);(t<-1||t>this.#t.pixels)&&this.#t.centre(e),this.#l()}zoomBy(e,t=this.#t.toPixel(this.#a+.5)){this.#t.zoom(this.#t.scale*e,Math.max(0,Math.min(this.#t.pixels,t))),this.#l()}panBy(e){this.#t.moveTo(this.#t.start+e/this.#t.scale),this.#l()}reset(){this.zoomBy(0)}pick(e){this.#i(this.#m(Math.floor(e)))}pointAt(e){if(this.#s.hidden=!e,!e)return;let[t,s]=[this.#n,this.#m(Math.floor(e[0]))],o=t.reservedAt(s),r=`${j(t.live[s]??0)} live`,i=t.info.spans.filter(([,c,u])=>c<=s&&s<=u);this.#s.replaceChildren(p("code",{},o===void 0?r:`${r}, ${j(o)} reserved`),...[pt(t,s),...i.slice(-2).map(([c])=>c)].map(c=>p("div",{},c)));let l=e[0]>this.#t.pixels/2?e[0]-10-this.#s.offsetWidth:e[0]+10;this.#s.style.left=`${Math.max(0,l)}px`,this.#s.style.top=`${Math.max(e[1],this.#s.offsetHeight)}px`}#m(e){let t=e+1>=this.#t.pixels?1:0;return this.#n.highest(this.#t.indexAt(e),this.#t.indexAt(e+1)+t)}#l(){this.#u||=requestAnimationFrame(()=>{this.#u=0;let e=D(this.#e,this.#t.pixels,this.#r+ut);this.#e.classList.toggle("zoomed",!this.#t.atHome),this.#e.ariaBusy="false",e&&(this.#p(e),this.#d(e))})}#c(e){return this.#r+ut*(1-e/(Math.max(this.#o,1)*ss))}#p(e){let t=Array.from({length:this.#t.pixels},(i,a)=>this.#m(a)),s=this.#n.columns(t),o=(i,a)=>{e.beginPath(),e.moveTo(0,this.#c(0)),a.forEach((l,c)=>{e.lineTo(c,this.#c(l)),e.lineTo(c+1,this.#c(l))}),e.lineTo(a.length,this.#c(0)),e.fillStyle=i,e.fill()},r=t.map(i=>this.#n.reservedAt(i)??0);o("rgba(128, 128, 128, 0.16)",r);for(let[i,a]of[...this.#n.info.colours.entries()].reverse()){let l=s.map(({layers:c})=>c.slice(0,i+1).reduce((u,m)=>u+m));o(a,l)}}#d(e){let[t,{info:s,live:o}]=[this.#t,this.#n];Object.assign(e,{font:"10px system-ui, sans-serif",textBaseline:"middle"});let r=-1/0;for(let[l,c,u]of s.spans){let[m,d]=[Math.max(0,t.toPixel(c)),t.toPixel(u+1)];if(d<0||m>t.pixels)continue;e.fillStyle="rgba(128, 128, 128, 0.22)",e.fillRect(m,0,Math.max(1,d-m-1),mt-2);let g=[l,l.split("#")[0]??""].find(h=>e.measureText(h).width+6<d-m);!g||m<r||(e.fillStyle=J,e.fillText(g,m+3,mt/2-1),r=m+e.measureText(g).width+6)}let i=l=>t.toPixel(l+.5),a=(l,c,u)=>{let m=i(l);m<0||m>t.pixels||(e.fillStyle=u,e.fillRect(Math.min(Math.floor(m),t.pixels-c),this.#r,c,ut))};a(this.#a,1,J);for(let l of s.ooms)a(l,2,os);e.beginPath(),e.arc(i(s.peak),this.#c(o[s.peak]??0),3,0,2*Math.PI),Object.assign(e,{strokeStyle:J,lineWidth:1.5}),e.stroke()}};function pt({info:n,milliseconds:e},t){if(n.ooms.includes(t))return"the OOM";if(t===n.peak&&n.events>1)return"the peak";if(t===n.events)return"the end";let s=e?`, ${e[t]?.toFixed(1)} ms`:"";return`event ${t.toLocaleString("en")}${s}`}var is=8,sn=5;function dt(n,e,t=is){let s=n.totals(e),o=`live at ${pt(n,e)}: ${j(n.live[e]??0)}`,r=p("div",{class:"site titles"},p("span",{class:"muted"},o),...["count","bytes"].map(u=>p("span",{class:"muted number"},u))),i=s[0]?.bytes||1,a=s.slice(0,t).map(u=>as(n,e,u,i)),l=p("div",{},r,...a),c=s.slice(t);if(c.length){let u=j(c.reduce((d,g)=>d+g.bytes,0)),m=()=>l.replaceWith(dt(n,e,t*4));l.append(L(`${c.length} more, ${u}`,"show more call sites",m))}return l}function as(n,e,t,s){let[o="",r=""]=n.info.sites[t.key]??[],i=p("div",{class:"meter"});i.style.width=`${Math.max(1,100*t.bytes/s)}%`,i.style.background=n.info.colours[n.colourOf(t.key)]??"";let a=p("summary",{class:"site"},p("span",{},p("code",{},o),p("span",{class:"muted"},r)),p("span",{class:"muted number"},t.count.toLocaleString("en")),p("span",{class:"number"},j(t.bytes)),i),l=p("details",{},a),c=()=>{let u=n.totals(e,t.key),m=u.length-sn;l.append(...u.slice(0,sn).map(d=>ls(n,d))),m>0&&l.append(p("div",{class:"stack muted"},`\u2026 ${m} smaller stacks`))};return l.addEventListener("toggle",c,{once:!0}),l}function ls({info:n},{key:e,bytes:t,count:s}){let o=(n.stacks[e]??[]).map(i=>{let[a="",l="",c="",u]=n.frames[i]??[],m=[p("code",{},a)," ",p("span",{class:"muted"},l)];return p("div",{class:u?"":"muted",title:c},...m)}),r=o.length?"":", with no frames recorded";return p("div",{class:"stack"},p("b",{},`${j(t)} in ${s}${r}`),...o)}var We=class n{info;milliseconds;live;#e;#s;#n;#t;#o;static async unpack(e){let t=async r=>new Uint32Array(await U(r)),s={birth:await t(e.birth),death:await t(e.death),size:new Float64Array(await U(e.size)),stack:await t(e.stack),site:await t(e.site)},o=e.milliseconds?new Float32Array(await U(e.milliseconds)):void 0;return new n(e,s,o)}constructor(e,t,s){this.info=e,this.#e=t,this.milliseconds=s;let o=e.sites.map((a,l)=>this.colourOf(l));this.#s=Uint8Array.from(t.site,a=>o[a]??0),this.#n=new Float64Array(e.colours.length),this.#t=new Int32Array(e.events+2).fill(-1),this.#o=new Int32Array(e.events+2).fill(-1);let r=new Float64Array(e.events+2);t.size.forEach((a,l)=>{let[c,u]=[t.birth[l]??0,t.death[l]??0];c?this.#t[c]=l:this.#r(this.#n,l,1),this.#o[u]=l,r[c]=(r[c]??0)+a,r[u]=(r[u]??0)-a});let i=0;this.live=r.subarray(0,-1).map(a=>(i+=a,i))}colourOf(e){let t=this.info.coloured.indexOf(e);return t<0?this.info.colours.length-1:t}#r(e,t,s){if(t<0)return;let o=this.#s[t]??0;e[o]=(e[o]??0)+s*(this.#e.size[t]??0)}highest(e,t){let s=e;for(let o=e+1;o<t;o++)(this.live[o]??0)>(this.live[s]??0)&&(s=o);return s}columns(e){let t=this.#n.slice(),s=0;return e.map(o=>{for(;s<o;)s++,this.#r(t,this.#t[s]??-1,1),this.#r(t,this.#o[s]??-1,-1);return{moment:o,layers:t.slice()}})}reservedAt(e){let{reserved:t}=this.info,[s,o]=[0,t.length];for(;o-s>1;){let r=s+o>>1;(t[r]?.[0]??0)<=e?s=r:o=r}return t[s]?.[1]}totals(e,t){let s=this.#e,o=t===void 0?s.site:s.stack,r=new Map;return o.forEach((i,a)=>{if(!((s.birth[a]??0)<=e&&e<(s.death[a]??0))||t!==void 0&&s.site[a]!==t)return;let c=r.get(i)??{key:i,bytes:0,count:0};c.bytes+=s.size[a]??0,c.count++,r.set(i,c)}),[...r.values()].sort((i,a)=>a.bytes-i.bytes||i.key-a.key)}};var cs=64;async function on(n,e){let{card:t,signal:s}=n,o=t.querySelector(".nbt-trace");us(n,e);let r=await n.ask("trace",{device:e}),i=r&&await We.unpack(r);if(!i||s.aborted)return;let a=p("div"),l=()=>Math.max(120,(o.clientWidth||720)-cs),c=x=>{a.replaceChildren(dt(i,x)),u.show(x)},u=new qe(i,l(),c),m=new ResizeObserver(()=>u.setWidth(l()));m.observe(o),s.addEventListener("abort",()=>m.disconnect());let{events:d,peak:g,focus:h,findings:f}=i.info,b=p("span",{class:"zoom"},L("peak","go to the peak",()=>c(g)),L("end","go to the end",()=>c(d)),L("\u2212","zoom out",()=>u.zoomBy(1/3)),L("+","zoom in",()=>u.zoomBy(3)),L("fit","show the whole trace",()=>u.reset()));o.querySelector(".nbt-caption")?.setAttribute("slot","caption");let y=p("div",{class:"row"},p("slot",{name:"caption"}));d>1&&y.append(b),H(o,...d>1?[u.element]:[],y,a),c(h),t.querySelectorAll(".nbt-finding").forEach((x,w)=>{F(x,"go to that moment",()=>c(f[w]??h))})}function us(n,e){let t=n.card.querySelector(".nbt-segments"),s=t?.lastElementChild,o=async()=>{if(!t?.open||s.shadowRoot)return;let r=await n.ask("segments",{device:e});r&&!s.shadowRoot&&H(s,nn(r,s.clientWidth||720))};t?.addEventListener("toggle",o),o()}var ms=2e3;function rn(n){let{card:e,choices:t,signal:s}=n,o=L("refresh","refresh",async()=>{t.set("pressed",!0),await n.reopen("refresh",{})});t.delete("pressed")&&queueMicrotask(()=>o.focus({preventScroll:!0}));let r=L("auto","refresh every two seconds",()=>{t.set("auto",!t.get("auto")),r.ariaPressed=String(t.get("auto"))});r.ariaPressed=String(!!t.get("auto"));let[i,a]=[!1,!1],l=new IntersectionObserver(u=>{i=u.at(-1)?.isIntersecting??!1});l.observe(e);let c=setInterval(async()=>{let u=a||document.hidden||e.querySelector(".nbt-opened");!t.get("auto")||!i||u||(a=!0,await n.reopen("refresh",{}),a=!1)},ms);return s.addEventListener("abort",()=>{clearInterval(c),l.disconnect()}),[o,r]}function an({card:n,choices:e,signal:t}){let s=({target:r})=>{let i=r,a=i.firstElementChild?.querySelector("span")?.firstChild;a instanceof Text&&(a.data=a.data.replace(/^[▸▾]/,i.open?"\u25BE":"\u25B8"))};n.addEventListener("toggle",s,{capture:!0,signal:t});let o=new Map;for(let r of n.querySelectorAll("details")){let i=r.firstElementChild,a=(i?.querySelector("span")??i)?.textContent??"";o.set(a,(o.get(a)??0)+1);let l=`fold ${a} ${o.get(a)}`;e.get(l)&&(r.open=!0),r.addEventListener("toggle",()=>e.set(l,r.open))}}function ln(n,e){let{card:t}=n,s=i=>[...t.querySelectorAll(i)],o=ps(n,e);s(".nbt-table").forEach((i,a)=>{let l=n.choices.get(`sort ${a}`)??{column:null,descending:!1};n.choices.set(`sort ${a}`,l),Xt(i,e.tables[a]??[],l),e.openable&&le(n,i,o,e.generation)}),an(n);let r=({target:i})=>{let a=i;a.style.textOverflow&&a.scrollWidth>a.clientWidth&&(a.title=a.textContent)};t.addEventListener("pointerover",r,{signal:n.signal});for(let i of s("[class^=nbt-rank-]"))F(i,"show this one",()=>n.reopen("choose",{device:ae(i,"rank")}));if(e.trace!==null&&on(n,e.trace),!!e.refreshable){s(".nbt-head").forEach((i,a)=>{let l=(e.actions[a]??[]).map(u=>L(u,u,()=>n.reopen("act",{action:u,device:a}))),c=p("span",{class:"tools"},...l,...a?[]:rn(n));i.append(H(p("span",{style:"margin-left:auto"}),c))});for(let i of s("[class^=nbt-release-]")){let a={generation:e.generation,row:ae(i,"release")},l=L("release","release",()=>n.reopen("release",a));l.addEventListener("click",c=>c.stopPropagation()),H(i,l)}}}function ps(n,{generation:e}){let t=p("div",{class:"nbt-opened",style:"margin-top:6px"}),s,o=()=>{s?.stop(),t.remove()};return r=>{o();let i=p("div");t.replaceChildren(H(p("div"),L("close","close",o)),i),n.card.append(t),s=n.child(i,`${e}-${r}`)}}function cn(n,e,t){let{column:s,descending:o}=e,r=e.words.toLowerCase().split(/\s+/).filter(Boolean);if(s===null&&!r.length)return t;let i=n.filter(m=>r.every(d=>m.words.includes(d))),a=({ranks:m})=>{let d=m[s??-1]??null;return d===null?n.length:o?-d:d},l=i.sort((m,d)=>a(m)-a(d)).slice(0,500),c=i.length-l.length,u=c?`\u2026 ${c} more; narrow the filter`:i.length?"":"nothing matches";return`${l.map(m=>m.html).join("")}<div style="opacity:.65">${u}</div>`}var ds=7;function un(n,e){let{card:t}=n,[s,o]=[t.firstElementChild,t.querySelector(".nbt-listing")],r=o?.querySelector(".nbt-rows");if(!s||!o||!r)return;let i=r.innerHTML,a=hs(n,!e.saved);le(n,r,a.open);let l={words:"",column:null,descending:!1},c=z(async()=>{let u=e.saved?cn(e.saved,l,i):await n.ask("search",{...l});if(u===void 0||n.signal.aborted)return;a.close();let m=p("div",{class:"nbt-rows"});m.innerHTML=u,r?.replaceWith(m),r=m,le(n,m,a.open)});if(ct(o,l,c),e.rows>=ds){let u=p("input",{class:"slices","aria-label":"filter",placeholder:"filter"});Object.assign(u,{size:12,spellcheck:!1}),u.addEventListener("input",()=>{l.words=u.value,c()}),s.append(H(p("span"),u))}e.unfinished&&s.append(H(p("span"),Le(n)))}function hs(n,e){let t,s=()=>{t?.child.stop(),t?.slot.remove(),t=void 0};return{open:async r=>{let i=t?.number===r;if(s(),i)return;let[a,l]=[p("div"),p("div",{class:"row"},L("close","close",s))],c=p("div",{class:"nbt-opened"},a,H(p("div"),l));c.style.cssText="margin:2px 0 8px;padding:4px 10px 6px;border:1px solid rgba(128,128,128,.3);border-radius:6px",n.card.querySelector(`.nbt-leaf-${r}`)?.after(c),t={number:r,slot:c,child:n.child(a,String(r))};let u=e&&await n.ask("code",{row:r,generation:null});if(!u)return;let m=p("span",{class:"small muted",role:"status"}),d=L("copy","copy the path as Python",async()=>{let g=navigator.clipboard?.writeText(u)??Promise.reject();m.textContent=await g.then(()=>"copied",()=>"not copied: select it")});l.append(p("span",{class:"tools"},p("code",{},u),d),m)},close:s}}function mn(n){let e=new Map;for(let t of n.card.querySelectorAll("details")){let s=/\bnbt-child-(\w+)/.exec(t.className)?.[1];if(!s)continue;let o,r=()=>(t.open=!0,t.style.flexBasis="100%",o??=n.child(t.lastElementChild,s),o);t.addEventListener("toggle",()=>{t.open?r():t.style.flexBasis=""}),t.open&&r(),e.set(s,r)}return e}function pn(n,e){let t=p("div",{class:"nbt-opened"}),s=p("div"),o,r=()=>{o?.child.stop(),o=void 0,t.remove()},i=c=>(o?.number!==c&&(o={number:c,child:n.child(s,String(c))}),a.show(c),t.isConnected||n.card.append(t),o.child),a=Te("sequence",e,i),l=p("div",{class:"row"},a.element,L("close","close",r));return t.append(H(p("div",{style:"margin:6px 0 2px"}),l),s),i}var he=n=>Object.fromEntries(n.map(e=>[e,e]));function dn(n){let e=p("div",{class:"row panel"}),t=r=>{Object.assign(n.choices.colouring,r),n.tell("colour")},s=n.setup.spread.sparse?{}:he(["mean","rms"]),o=[["map",he([...new Set(["auto",...n.setup.choices])]),r=>r.map,r=>t({map:r})],["scale",he(["linear","log","symlog"]),r=>r.norm,r=>t({norm:r})],["range",he(["robust","full"]),r=>Array.isArray(r.range)?"":r.range,r=>t({range:r})],["pooling",{largest:"largest |x|",...he(["max","min"]),...s},r=>r.pooling,r=>t({pooling:r})],["panels",he(["shared","separate"]),r=>r.separate?"separate":"shared",r=>t({separate:r==="separate"})]];for(let[r,i,a,l]of o){let c=Z(`colour ${r}`,i,a(n.choices.colouring),l);n.on(["colour","layout"],()=>{c.value=a(n.choices.colouring)}),e.append(p("label",{class:"tools"},p("span",{class:"muted"},r),c))}return e}var De=90;function hn(n,e){let t=p("div",{class:"panel distribution"}),s=!1,o=()=>{},r=z(async()=>{if(!n.choices.open.has("distribution"))return;let i=await n.engine.distribution({...n.layout.selection(),exact:s});if(s=!1,i===void 0)return;if(!i)return t.replaceChildren("there is no finite value");let a=L("count exactly","count exactly",()=>{s=!0,a.disabled=!0,r()}),[l,c]=gs(n,i,e());o=c;let u=h=>_(n.setup.spread,h,X(i.low,i.high,4)),m=n.setup.spread.sparse?" stored":"",d=`${i.exact?"all":"a sample of"} ${K(i.total)} finite${m} values`,g=n.setup.quantiles.map((h,f)=>{let b=i.quantiles[f]??null;return p("span",{},p("span",{class:"muted"},`${100*h}% `),b===null?"unknown":u(b))});t.replaceChildren(l,p("div",{class:"row spread small",style:`width:${e()}px`},...[u(i.low),"square-root heights; drag to set the colour range",u(i.high)].map((h,f)=>p("span",{class:f===1?"muted":""},h))),p("div",{class:"row"},...g,p("span",{class:"muted"},d),...i.exact?[]:[a]),fs(n,i))});return n.on(["layout"],r),n.on(["colour"],()=>o()),r(),t}function fs({setup:n},{lost:e,total:t,exact:s}){let o=(i=0)=>i?s?`${K(i)} (${ye(i,t)})`:`about ${ye(i,t)}`:s?"0":"none seen",r=(i,a,l)=>p("tr",{},p("th",{},a),...l.map(c=>p(i,{},c)));return p("table",{},r("th","",Object.keys(n.formats)),r("td","would overflow",e.map(([i])=>o(i))),r("td","would flush to 0",e.map(([,i])=>o(i))))}function gs(n,{low:e,high:t,counts:s},o){let r=p("canvas",{role:"img","aria-label":"histogram"}),i=s??[],a=()=>{let m=D(r,o,De);if(!m)return;let{range:d}=n.choices.colouring;if(Array.isArray(d)){let[f=0,b=0]=d.map(y=>(y-e)/(t-e)*o);m.fillStyle="rgba(230, 160, 20, 0.25)",m.fillRect(f,0,b-f,De)}m.fillStyle=n.setup.marks.ink;let[g,h]=[Math.max(...i),o/i.length];i.forEach((f,b)=>{let y=f?Math.max(1.5,Math.sqrt(f/g)*De):0;m.fillRect(Math.round(b*h),De-y,Math.max(1,Math.round(h)-1),y)})},l,c=({offsetX:m})=>e+Math.max(0,Math.min(1,m/o))*(t-e),u=m=>{n.choices.colouring.range=m,n.tell("colour")};return r.addEventListener("pointerdown",m=>{r.setPointerCapture(m.pointerId),l=c(m)}),r.addEventListener("pointermove",m=>{let d=c(m);l!==void 0&&d!==l&&u([Math.min(l,d),Math.max(l,d)])}),r.addEventListener("lostpointercapture",()=>{l=void 0}),r.addEventListener("dblclick",()=>u("robust")),a(),[r,a]}function Ue(n,e,t){let s=!0,r=Z(e,{all:"in all slices",one:"in this slice"},"all",c=>{s=c==="all",t()}),i=p("span",{},r),a=()=>{i.hidden=n.layout.axisOf("slider")<0};return n.on(["layout"],a),a(),{element:i,selection:(c={})=>n.layout.selection(c,s)}}function fn(n){let{engine:e}=n,t=p("div",{class:"row",role:"status"}),s=Ue(n,"search",()=>t.replaceChildren()),o=s.selection,r="";n.on(["layout"],()=>{r!==JSON.stringify(o())&&t.replaceChildren()});let i=(f,b,y)=>{b!==void 0&&(t.textContent=b?"":y,b&&n.jumpTo(q(f,b)))},a=async(f,b)=>{let y=o(),x=n.cursor?.map((S,A)=>S===null||y.count[A]===1?0:n.layout.position(A,S)),w=x?.every(S=>S!==void 0)?x:null;t.textContent="searching\u2026";let v=await e.find({...y,after:w,backwards:f,threshold:b});v&&!v.index&&w&&(v=await e.find({...y,after:null,backwards:f,threshold:b})),i(y,v?.index,"there is none")},l=(f,b)=>[L("\u25C2",`previous ${f}`,()=>a(!0,b())),L("\u25B8",`next ${f}`,()=>a(!1,b()))],c=f=>async()=>{let b=o();i(b,(await e.stats({...b,exact:!0}))?.[f],"there is no finite value")},u=p("input",{class:"box",type:"number",step:"any",min:"0",value:"1","aria-label":"threshold"}),m=p("input",{class:"box",type:"number",min:"1",max:"100",value:"10","aria-label":"how many"}),d=async()=>{let f=o(),b=await e.largest({...f,most:Math.max(1,Math.min(100,Math.round(m.valueAsNumber)||10))}),y=({index:x,text:w})=>{let v=q(f,x??[]),S=`${n.name(n.only(v))} = ${w}`;return L(`${S} ${n.labelsAt(v)}`.trim(),S,()=>n.jumpTo(v))};r=JSON.stringify(f),t.replaceChildren(...(b??[]).map(y))},g=(...f)=>p("span",{class:"tools"},...f),h=p("div",{class:"row"},s.element,g("NaN or inf",...l("NaN or infinity",()=>null)),g(L("min","go to the minimum",c("argmin")),L("max","go to the maximum",c("argmax"))),g("|x| >",u,...l("beyond the threshold",()=>Math.abs(u.valueAsNumber||0))),g(m,L("largest","list the largest",d)));return p("div",{class:"panel"},h,t)}var[ht,bs,gn,bn]=[10,18,112,2**16],ys=4e6,xs={ArrowUp:[-1,0],ArrowDown:[1,0],ArrowLeft:[0,-1],ArrowRight:[0,1],PageUp:[-ht,0],PageDown:[ht,0]};function yn(n,e){let t=p("table",{role:"grid","aria-label":"values"}),s=p("div",{},t),o=p("div",{class:"grid",tabindex:"0","aria-label":"scroll the values"},s),r=p("span",{class:"muted small",role:"status"}),i=p("code"),[a,l,c,u]=[[0,0],[0,0],[0,0],[0,0]],m="",d=M=>[M(0),M(1)],g=()=>{let[M,T]=[n.layout.axisOf("rows"),n.layout.axisOf("columns")];return M<0?[T,-1]:[M,T]},h=()=>d(M=>n.layout.axes[g()[M]]?.count??1),f=()=>d(M=>Math.min(h()[M],M?Math.max(1,Math.floor(e()/gn)):ht)),b=M=>h()[M]-f()[M],y=M=>Math.min(ys,b(M)*(M?gn:bs)),x=async(M,T,C)=>{let{layout:k}=n,[E,O]=g(),N={};for(let $ of["panels","colour"])N[k.axisOf($)]={start:0,stop:1};for(let $ of[0,1])N[g()[$]]={start:M[$],stop:M[$]+T[$]};let I=k.selection(N),R=await n.engine.texts(I),P=($,B)=>E<O||O<0?$*T[1]+B:B*T[0]+$;return C(n.name(I)),R&&Array.from({length:T[0]},($,B)=>Array.from({length:T[1]},(oe,V)=>R[P(B,V)]??""))},w=(M,T)=>{let C=g()[M],k=C<0?void 0:n.layout.indexAt(C,T);return k===void 0?"":`${k*(n.factors[C]??1)} ${n.label(C,k)??""}`},v=()=>{for(let M of t.querySelectorAll("td")){let T=d(k=>Number(M.dataset[k?"column":"row"])),C=k=>(T[k]-l[k])*(T[k]-c[k])<=0;M.ariaSelected=String(C(0)&&C(1))}},S=z(async()=>{if(!n.choices.open.has("values"))return;m!==n.layout.form&&([m,a,l,c]=[n.layout.form,[0,0],[0,0],[0,0]],o.scrollTo(0,0));let M=a,T=await x(M,f(),N=>{i.textContent=N});if(!T||m!==n.layout.form)return;let C=p("tr",{},p("th"),...(T[0]??[]).map((N,I)=>p("th",{},w(1,M[1]+I)))),k=(N,I)=>{let R=P=>({"data-row":`${M[0]+I}`,"data-column":`${M[1]+P}`});return p("tr",{},p("th",{},w(0,M[0]+I)),...N.map((P,$)=>p("td",R($),P)))};t.replaceChildren(C,...T.map(k));let[E,O]=[t.offsetHeight,t.offsetWidth];Object.assign(o.style,{height:`${E}px`,width:`${O}px`}),Object.assign(s.style,{height:`${E+y(0)+16}px`,width:`${O+y(1)+16}px`}),v()}),A=async()=>{let M=d(E=>Math.abs(c[E]-l[E])+1),T="",C=M[0]*M[1]>bn,k=C?void 0:await x(d(E=>Math.min(l[E],c[E])),M,E=>{T=E});C&&(r.textContent=`at most ${bn} values can be copied`),k&&(await navigator.clipboard.writeText(k.map(E=>E.join("	")).join(`
`)),r.textContent=`copied ${T}`)};o.addEventListener("scroll",()=>{let M=[o.scrollTop,o.scrollLeft],T=k=>Math.abs(M[k]-u[k])>=1,C=k=>Math.round(Math.min(1,M[k]/(y(k)||1))*b(k));[a,u]=[d(k=>T(k)?C(k):a[k]),M],S()});for(let M of["pointerdown","pointerover"])t.addEventListener(M,T=>{let{row:C,column:k}=T.target.dataset;C===void 0||!T.buttons||(c=[Number(C),Number(k)],M==="pointerdown"&&!T.shiftKey&&(l=c),v())});return o.addEventListener("keydown",M=>{let T=xs[M.key],C=(M.ctrlKey||M.metaKey)&&M.key==="c";if(!(!T&&!C)){if(M.preventDefault(),!T)return void A();c=d(k=>Math.max(0,Math.min(h()[k]-1,c[k]+T[k]))),M.shiftKey||(l=c),a=d(k=>Math.min(c[k],Math.max(a[k],c[k]-f()[k]+1))),u=d(k=>a[k]/(b(k)||1)*y(k)),o.scrollTo(u[1],u[0]),S()}}),n.on(["layout"],S),queueMicrotask(S),p("div",{class:"panel"},o,p("div",{class:"row"},L("copy","copy the selected values",A),i,r))}var[xn,Ke,ws]=[260,44,5],vs=2**16;function wn(n){let e=p("div",{class:"profile-list"}),t="magnitude",s={magnitude:"max |x|",max:"max",...!n.setup.spread.sparse&&{rms:"rms",mean:"mean"}},o=Z("profile of",s,t,c=>{t=c,l()}),r=Ue(n,"profile",()=>l()),i=p("div",{class:"panel profiles"},p("div",{class:"row"},o,r.element),e),a="",l=z(async()=>{if(!n.choices.open.has("profiles"))return;let c=JSON.stringify([t,r.selection(),n.layout.form]);if(c===a)return;a=c;let u=["columns","rows","panels"].map(d=>n.layout.axisOf(d)),m=await Promise.all(u.filter(d=>d>=0).map(d=>Ms(n,d,t,r.selection)));e.replaceChildren(...m)});return n.on(["layout"],l),l(),i}async function Ms(n,e,t,s){let{layout:o,setup:r,engine:i}=n,[a,l]=[s(),r.dims[e]??""],c=t==="mean"||t==="rms"?t:null,{count:u}=o.use(e),m=Math.ceil(u/vs),d=await i.tile({...a,pool:te(a).with(e,m),average:c});if(!d)return p("div");let g=r.spread.fillBelow??-1/0,h=Array.from(d.high,(E,O)=>{let N=d.low[O]??0;return E<g?NaN:t!=="magnitude"?E:Math.max(Math.abs(E),N<g?0:Math.abs(N))}),f=E=>Math.abs(h[E]??0)||0,b=t==="max"?E=>h[E]??0:f,y=[...h.keys()].filter(E=>!Number.isNaN(h[E])).sort((E,O)=>b(O)-b(E)).slice(0,ws),x=p("canvas",{role:"img","aria-label":`profile along ${l}`}),w=D(x,xn,Ke),[v,S]=[h.reduce((E,O,N)=>Math.max(E,f(N)),0)||1,xn/h.length],A=h.some(E=>E<0)?Ke/2:Ke;h.forEach((E,O)=>{let N=d.flags[O]?re(d.flags[O]??0,0,r):void 0;if(!w)return;w.fillStyle=N===null?r.marks.unstored:N??r.marks.ink;let[I,R]=N===void 0?[A,-E/v*A]:[0,Ke];w.fillRect(Math.floor(O*S),I,Math.max(1,Math.floor(S)-+(S>3)),R)});let M=y.map(async E=>{let O=s({[e]:{start:E*m,stop:Math.min(u,(E+1)*m)}}),N=async()=>q(O,(await i.largest({...O,most:1}))?.[0]?.index??O.start.map(()=>0)),I=m>1?(await N())[e]??0:o.indexAt(e,E),R=n.label(e,I),P=`${I*(n.factors[e]??1)}${R===void 0?"":` \u201C${R}\u201D`}`,$=L("",`${l} ${P}`,async()=>n.jumpTo(await N()));return $.append(p("b",{},P)," ",p("span",{class:"muted"},_(r.spread,h[E]??0))),$}),T=d.flags.some(E=>E&Oe)?" (partly read)":"",C=`along ${l}${m>1?`, in blocks of ${m}`:""}${T}`,k=p("div",{class:"row ranking","aria-label":`top of ${l}`},...await Promise.all(M));return p("div",{class:"panel"},p("div",{class:"muted small"},C),x,k)}function vn(n,e){let[t,s]=[p("div"),p("div",{class:"panel below"})],r=Object.entries({find:()=>fn(n),colour:()=>dn(n),profiles:()=>wn(n),distribution:()=>hn(n,e),values:()=>yn(n,e)}).map(([a,l])=>{let c,u=()=>{let d=n.choices.open.has(a);if(m.ariaPressed=String(d),!d)return c?.remove();c&&n.tell("layout"),c??=l(),(a==="profiles"?t:s).append(c)},m=L(a,a,()=>{n.choices.open.delete(a)||n.choices.open.add(a),u()});return u(),m});if(n.setup.imaging){let a=L("image","image",()=>n.setImage(!n.isImage)),l=()=>a.setAttribute("aria-pressed",String(n.isImage));n.on(["layout"],l),l(),r.push(a)}return{toolbar:p("div",{class:"row"},p("span",{class:"row tight"},...r),St(n)),beside:t,below:s}}function Mn(n){let e=p("div",{class:"row selection"}),t=z(async()=>{let{layout:s,choices:o,setup:r}=n,i=s.selection(),a=!s.reduction&&String(i.count)===String(r.shape);e.hidden=a||!o.exploring;let l=e.hidden?void 0:await n.engine.stats({...i,exact:!1});if(!l)return;let c=l.pairs.map(([m,d])=>p("span",{},p("span",{class:"muted"},`${m} `),d)),u=n.factors.some(m=>m>1);e.replaceChildren(p("i",{class:"muted"},u?"selection, of the pooled values":"selection"),...c)});return n.on(["layout"],t),t(),e}function Sn(n,e,{pool:t,columns:s,gap:o}){let{shape:r}=e.setup,i=n.querySelector(".nbt-picture"),a=i.querySelector("img"),l=t.map((b,y)=>Math.ceil((r[y]??1)/b)),c=l.reduce((b,y)=>b*y,1),u=Math.ceil(c/s),[m,d]=["width","height"].map(b=>Number(a.getAttribute(b))),[g,h]=[(m+o)/s,(d+o)/u],f=p("div",{class:"nbt-open-panel",style:"position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none"});return i.append(f),Object.assign(i.style,{position:"relative",cursor:"pointer",width:"fit-content"}),a.addEventListener("click",b=>{let y=Math.floor(b.offsetX*m/a.clientWidth/g),x=Math.floor(b.offsetY*d/a.clientHeight/h)*s+y;if(x>=c)return;let w={};for(let v=l.length-1;v>=0;v--){let[S=1,A=1,M=1]=[l[v],t[v],r[v]],T=x%S*A;w[v]={start:T,stop:Math.min(M,T+A)},x=Math.floor(x/S)}Ss(e,w)}),b=>{let y=b.reduce((w,v,S)=>w*(l[S]??1)+Math.floor(v/(t[S]??1)),0),x=(w,v)=>`${100*w/v}%`;Object.assign(f.style,{left:x(y%s*g,m),top:x(Math.floor(y/s)*h,d),width:x(g-o,m),height:x(h-o,d)})}}async function Ss(n,e){let t=n.layout.selection(e),s=r=>{for(let[i,a]of n.layout.axes.entries())a.index=r[i]??0;n.tell("layout")};if(s(t.start),t.count.slice(0,-2).every(r=>r===1))return;let o=(await n.engine.probe(t))?.index;o&&String(n.layout.selection().start)===String(t.start)&&s(q(t,o))}var[ks,Es,Ts]=[576,320,80];function kn(n){let{session:e,setup:t,choices:s}=n,{card:o,signal:r}=e,i=o.querySelector(":scope > .nbt-figure"),[a,l]=i.children;[a.slot,l.slot]=["drawing","caption"];let[c,u]=[p("slot",{name:"drawing"}),p("slot",{name:"caption"})],m=t.shape.length>2,d=()=>m&&!!t.panels&&n.layout.isUsual&&!n.isImage,g=()=>Math.max(120,Math.min(ks,(i.clientWidth||1/0)-Ts)),h=()=>d()?Math.min(Es,g()):g(),f=m&&t.panels?Sn(a,n,t.panels):void 0,[b,y,x,w]=[p("div",{class:"panel tools-above"}),Ce(n),p("div"),p("div",{class:"row small"})],v=p("div",{class:"slice"},x),S=p("div",{class:"beside"},c,v),A=H(i,b,S,u,w,Mn(n)).shadowRoot,[M,T]=[p("code"),p("span")],C=p("span",{class:"warning"},t.local?.note??""),k,E=0,O=()=>{let fe=!!(!m&&t.home&&n.layout.isUsual&&!n.isImage&&s.colouring.pooling==="largest"&&k.geometry.atHome&&s.colouring.norm==="linear"),Ge=!k.hasDrawn&&E===1&&!d();c.hidden=!(d()||Ge),x.hidden=Ge,u.hidden=!(d()||fe||Ge),k.caption.hidden=M.hidden=fe,M.textContent=n.name(k.visible),T.hidden=!t.current,T.className=k.drifted?"warning":"muted",T.textContent=k.drifted?"current values, changed since this card":fe?"zoom shows current values":"current values"},N=()=>{E++,k=new de(n,h()),k.onChange=O,x.replaceChildren(k.element),w.replaceChildren(k.caption,M,T,C),O()},I=()=>n.name(n.layout.selection()),R=()=>{k?.form===`${n.layout.form} ${n.isImage}`?k.refresh():N(),f?.(n.layout.axes.slice(0,-2).map(fe=>fe.index));let W=s.exploring||!d()?b:v;y.parentNode!==W&&W.prepend(y),d()?S.after(u,w):w.parentNode!==v&&v.append(u,w),e.link.state?.set("selection",I())},P,$=L("explore","explore",()=>{s.exploring=!s.exploring,B(),n.tell("layout")}),B=()=>{if($.ariaPressed=String(s.exploring),!s.exploring)return[P?.toolbar,P?.beside,P?.below].forEach(W=>{W?.remove()});P??=vn(n,g),b.append(P.toolbar),S.append(P.beside),A?.append(P.below)},oe=p("span",{class:"zoom"},L("\u2212","zoom out",()=>k.zoomBy(1/3)),L("+","zoom in",()=>k.zoomBy(3)),L("fit","show the whole slice",()=>k.reset()),$);o.firstElementChild?.append(H(p("span"),oe));let V=()=>{let W=e.link.state?.get("selection");typeof W=="string"&&W&&W!==I()&&(C.textContent=Ve(n,W),e.link.state?.set("selection",I()))};V(),e.link.state?.onChange("selection",V,r),n.on(["layout"],R),n.on(["colour"],()=>k.recolour()),n.on(["jump"],()=>k.jump()),o.addEventListener("pointerleave",()=>k.pointAt(),{signal:r}),B(),R();let Me=new ResizeObserver(()=>{i.clientWidth&&Math.abs(g()-Q)>8&&(Q=g(),N())}),Q=g();Me.observe(i),r.addEventListener("abort",()=>Me.disconnect())}async function En(n,e){let{card:t}=n,s=e.picture&&await pe.open(n,e.picture);if(n.signal.aborted)return;s&&kn(s);let o=t.firstElementChild,r=mn(n),i=e.sequences?pn(n,e.sequences):void 0,a=t.querySelector(".nbt-tree");a&&i&&le(n,a,i);let l=({children:[c,...u],index:m})=>{c===void 0?s?.jumpTo(m.map((d,g)=>Math.floor(d/(s.factors[g]??1)))):/^\d+$/.test(c)?i?.(Number(c)).goTo({children:u,index:m}):r.get(c)?.().goTo({children:u,index:m})};return o.querySelectorAll(".nbt-finding").forEach((c,u)=>{let m=e.findings[u];m&&F(c,"jump to it",()=>l(m))}),e.unfinished&&o.append(H(p("span"),Le(n))),l}var Tn=Symbol.for("nbtensor.mounted");function ve(n,e){n[Tn]?.stop();for(let b of n.querySelectorAll(".nbt-status"))b.remove();let t=n.innerHTML,s,o=!1,r=new AbortController,i,a=new Map,l=p("div",{class:"nbt-status",role:"status",style:"font-size:11px;line-height:16px;color:#b47300"}),c=b=>{l.textContent=b,l.parentNode!==n&&n.append(l)},u=b=>{o||(o=!0,r.abort(),s?.abort(),s&&(n.innerHTML=t),n.classList.remove("nbt-live"),b?c(b):l.remove())},m=async(b,y)=>{let x=w=>!o&&(s||n.matches(":hover"))&&c(w);try{let w=await e.request(b,y,x);return o?void 0:(l.textContent="",w)}catch(w){if(!(w instanceof Y))throw w;w.final?u(w.message):o||c(w.message);return}},d=(b,y)=>{let x=ve(b,{request:(w,v,S)=>e.request("child",{key:y,method:w,params:v},S)});return s?.signal.addEventListener("abort",()=>x.stop()),x},g=async(b,y)=>{let x=await m(b,y);if(!x)return;x.card&&(t=Ls(x.card)),(s||x.card)&&(n.innerHTML=t),s?.abort(),s=new AbortController;let w={card:n,signal:s.signal,choices:a,link:e,ask:m,reopen:g,child:d};x.kind==="memory"?ln(w,x):x.kind==="table"?un(w,x):x.kind==="comparison"?await Jt(w,x):x.kind==="tensor"&&(i=await En(w,x)),o||n.classList.add("nbt-live")},h=()=>g("open",{}),f=h();return e.state?.onChange("_opening",z(h),r.signal),n[Tn]={stop:u},{stop:u,goTo:b=>{f.then(()=>i?.(b))}}}function Ls(n){let e=p("template");return e.innerHTML=n,e.content.firstElementChild?.innerHTML??""}function Zi(n,e){for(let t of document.getElementsByClassName(n))ve(t,gt(e))}var ea=()=>{let n;return{initialize({model:e}){let t=new AbortController;return n=new Se(e,t.signal),e.get("_token")&&bt(n,e.get("_token"),ve,t.signal),()=>t.abort()},render({model:e,el:t}){return yt(n,t,e,ve)}}};export{ea as default,Zi as embed};
